// One visit: its picture and clip, and saying who it was.
import { address, api, cameraName, home, propose } from "./api.js";
import { action, ask, button, count, el, fullTime, goBack, photo, reload, toast } from "./dom.js";
import { saveAndShare } from "./evidence.js";
import { followVisit, who } from "./history.js";
import { EFFECT, mark, unmark } from "./marks.js";
import { nameInput, settleName, tickList } from "./naming.js";

export async function visitView({ id, signal }) {
  const path = `visits/${id}`, [visit, options] = await Promise.all([api("GET", path), api("GET", `${path}/options`)]);

  async function remove() {
    const { effects } = await api("GET", `${path}/deletion`);
    if (!(await ask("Delete this visit?", effects.map((effect) => el("p", effect)), "Delete", ".danger"))) return;
    await api("DELETE", path);
    goBack("/history");
  }

  const title = el("h1", who(visit)), facts = el("p.soft", factsOf(visit));
  const parts = { picture: pictureOf(visit), clip: clipOf(visit, options.clip_offset) };
  followVisit(visit, signal, (now, before) => {
    if (now.gone || now.name !== before.name || now.kind !== before.kind) return reload();
    [title.textContent, facts.textContent] = [who(now), factsOf(now)];
    if (now.snapshot !== before.snapshot) parts.picture.replaceWith((parts.picture = pictureOf(now)));
    if (now.clip !== before.clip || now.recording !== before.recording) parts.clip.replaceWith((parts.clip = clipOf(now, options.clip_offset)));
  });
  return [
    title,
    facts,
    el("div.columns", el("div.media", parts.picture, parts.clip), el("div",
      visit.kind === "face" && home.stored && (await namingPanel(visit, options)),
      options.mark && el("div.panel",
        el("p", EFFECT),
        el("div.row", button("", "Undo", () => unmark(options.mark)), el("a.button", { href: "/marks" }, "All marks"))),
      el("div.row",
        visit.name && el("a.button", { href: address("/person", { name: visit.name }) }, `More of ${visit.name}`),
        options.can_mark && button("", "Not a face", () => mark(visit)),
        button(".danger", "Delete", remove)))),
  ];
}

function pictureOf({ snapshot, file_stem }) {
  if (!snapshot) return el("figure", el("p.empty", "There is no picture of this visit."));
  return el("figure",
    el("img", { src: snapshot, alt: "The visit's picture" }),
    el("div.row", saveAndShare("picture", snapshot, `${file_stem}.jpg`)));
}

function clipOf({ clip, recording, file_stem }, offset) {
  if (!clip) return el("figure", { hidden: !recording }, el("p.empty", "The clip is still being recorded. It will appear here."));
  // Safari shows a first frame only for a start after 0.
  const src = `${clip}#t=${Math.max(offset, 0.1)}`;
  return el("figure",
    el("video", { src, controls: true, playsInline: true, preload: "metadata" }),
    el("div.row", saveAndShare("clip", clip, `${file_stem}.mp4`)));
}

function factsOf(visit) {
  const seconds = Math.round((new Date(visit.end) - new Date(visit.start)) / 1000);
  const length = seconds < 120 ? `${Math.max(seconds, 1)} s` : `${Math.round(seconds / 60)} min`;
  return [
    fullTime(visit.start),
    cameraName(visit.camera),
    visit.here ? "here now" : visit.end ? length : !visit.in_progress && "cut short",
    visit.recording && "recording",
    visit.name && visit.match !== null && `match ${visit.match.toFixed(2)}`,
  ].filter(Boolean).join(" · ");
}

const known = (name) => ({ name, expect: "existing" });

/** `choice` is from `settleName`, or empty to take the name away. `also` are the ids that were ticked. */
async function giveName(visit, choice, also) {
  const result = choice && await propose(`visits/${visit.id}/name`, choice, { also }, visit.tile);
  if (!result) return;
  const outcome = result.name ? `named ${result.name}` : "without a name again";
  toast([`${count(result.visits, "visit")} ${outcome}.`, ...result.notes].join("\n"));
  reload();
}

async function namingPanel(visit, { can_confirm }) {
  if (!visit.name) return el("section.panel", el("h2", "Who is this?"), await namingChoices(visit));
  // Most names are right, so what a correction offers is worked out only when it is opened.
  const choices = el("div"), ontoggle = async ({ target }) => {
    choices.replaceChildren(el("p.soft", "Comparing faces…"));
    if (target.open) choices.replaceChildren(await namingChoices(visit).catch((error) => el("p.note", error.message)));
  };
  return [
    el("details.panel", { ontoggle }, el("summary", `This is not ${visit.name}`), choices),
    can_confirm && el("div.row", button("", `It is ${visit.name}: learn from this picture`, () => giveName(visit, known(visit.name), []))),
  ];
}

async function namingChoices(visit) {
  const { offers, people } = await api("GET", `visits/${visit.id}/naming`, undefined, 120);
  const others = tickList(offers, (ticked) => (visit.name
    ? `${ticked} of ${offers.length} ticked. Those are corrected too, and the rest stay with ${visit.name}.`
    : `${ticked} of ${offers.length} ticked. Those get the name too.`));
  const give = (choice) => giveName(visit, choice, others.chosen()), input = nameInput("A new name");
  const chips = people.filter(({ name }) => name !== visit.name)
    .map(({ name, picture }) => button(".chip", [photo(picture), name], () => give(known(name))));
  return el("div",
    // Above every button that acts on them, so that they are seen first.
    others.node && [
      el("p", visit.name ? "These may be wrong too. Tick each one that shows this face." : "Tick each other visit that shows this face."),
      others.node,
    ],
    chips.length > 0 && el("div.row", chips),
    el("form.row", { onsubmit: action(async () => give(await settleName(input.value, visit.tile))) }, input, el("button.primary", "Name")),
    visit.name && button("", "It was a stranger", () => give({})));
}
