// The people whom edgeface knows, and the strangers who keep coming.
import { address, api, cameraName, home, portraits, propose } from "./api.js";
import { action, ask, button, count, el, go, moment, photo, reload, toast } from "./dom.js";
import { visitList } from "./history.js";
import { nameInput, settleName, tickList } from "./naming.js";

const LONGEST_SIDE = 1600;
const personAddress = (name) => address("/person", { name });

export async function peopleView() {
  if (!home.stored) return [el("h1", "People"), el("p.note", "Naming people needs storage, which is off.")];
  const { people, strangers, problem } = await api("GET", "people");
  const name = nameInput("Name"), chooser = photoChooser();

  async function add() {
    const choice = await settleName(name.value);
    const advice = el("p", "Choose five or so, each with that person alone.");
    if (choice && (await ask(`Photographs of ${choice.name}`, advice, "Choose photos"))) chooser.open(choice);
  }

  return [
    el("h1", "People"),
    el("p.note", problem),
    people.length
      ? el("div.cards", people.map((person) => el("a.card", { href: personAddress(person.name) },
        photo(person.picture),
        el("b", person.name),
        el("small", person.seen ? moment(person.seen.start) : "Not seen yet"))))
      : el("p.soft", "Nobody has a name yet. Open a visit and say who it was, or add photographs below."),
    strangers.length > 0 && [
      el("h2", "Strangers who came more than once"),
      el("div.cards", strangers.map(({ visit, visits }) => el("a.card.unnamed", { href: `/visits/${visit.id}` },
        photo(visit.tile),
        el("span.badge", count(visits, "visit")),
        el("b", "Who is this?"),
        el("small", moment(visit.start))))),
    ],
    el("section.panel",
      el("h2", "Add someone from photographs"),
      el("form.row", { onsubmit: action(add) }, name, el("button.primary", "Add"), chooser.node)),
  ].flat();
}

export async function personView({ query, signal }) {
  const name = query.get("name") ?? "", at = (path, more) => address(path, { name, ...more });
  const current = () => api("GET", at("person")); // a dialog must not speak from a page that was left open
  const [person, visits] = await Promise.all([current(), visitList({ person: name }, signal)]);
  const chooser = photoChooser();

  async function rename() {
    const input = nameInput("New name", name);
    if (!(await ask(`Rename ${name}`, el("div.row", input), "Rename"))) return;
    const joining = (other) => `The pictures and visits of ${name} would become theirs, which cannot be undone.${
      other.elsewhere ? ` ${other.name} was enrolled elsewhere, and these pictures would replace what is known of their face.` : ""}`;
    const choice = await settleName(input.value, person.pictures[0]?.address, joining, name);
    if (choice) go(personAddress((await api("POST", at("person/rename", { to: choice.name, expect: choice.expect }))).name), true);
  }

  async function forget() {
    const { offers } = await api("GET", at("person/visits"), undefined, 120), now = await current();
    const strangers = tickList(offers, (ticked) => `${ticked} of ${offers.length} ticked. Those are deleted too.`);
    const body = [
      el("p", `This deletes ${count(now.pictures.length, "picture")}, ${count(now.visits, "visit")} and every clip that they are in, for good.`),
      strangers.node && [el("p", `These visits of a stranger may show ${name} too.`), strangers.node],
    ];
    if (!(await ask(`Forget ${name}?`, body, "Forget", ".danger"))) return;
    const { notes } = await api("DELETE", at("person", { visits: String(now.visits) }), { also: strangers.chosen() });
    go("/people", true);
    toast([`${name} is forgotten.`, ...notes].join("\n"));
  }

  function pictureCard({ file, address: source, remark }) {
    const remove = button(".corner", "✕", async () => {
      const now = await current(), last = now.pictures.length === 1 && `It is the last, so ${name} will no longer be recognised.`;
      if (!(await ask("Remove this picture?", [portraits(source), el("p", last)], "Remove", ".danger"))) return;
      await api("DELETE", at("person/picture", { file }));
      if (last && !now.visits) go("/people", true);
      else reload();
    });
    remove.ariaLabel = "Remove this picture";
    return el("div.card", photo(source), remove, remark && el("span.danger.remark", remark));
  }

  function strangersPanel({ offers }) {
    const strangers = tickList(offers, (ticked) => `${ticked} of ${offers.length} ticked.`);
    async function give() {
      if (!strangers.chosen().length) return toast("Tick the visits first.");
      const result = await propose("person/visits", { name }, { also: strangers.chosen() });
      if (!result) return;
      toast(`${count(result.visits, "visit")} named ${name}.`);
      reload();
    }
    return strangers.node && el("section.panel",
      el("h2", `Was this stranger ${name}?`), strangers.node, button("", `Name the ticked visits ${name}`, give));
  }

  // Comparing faces takes a Pi a while, so the page does not wait for it.
  const { seen } = person, asStranger = el("div");
  api("GET", at("person/visits"), undefined, 120).then((found) => asStranger.append(strangersPanel(found) || ""), () => {});
  return [
    el("h1", name),
    el("p.soft", seen ? `Last seen: ${moment(seen.start)} · ${cameraName(seen.camera)} · ${count(person.visits, "visit")}` : "Not seen yet"),
    el("div.row",
      button(".primary", "Add photos", () => chooser.open({ name, expect: "existing" })), chooser.node,
      button("", "Rename", rename),
      button(".danger", "Forget", forget)),
    asStranger,
    el("h2", "Pictures to recognise them by"),
    person.pictures.length
      ? el("div.cards", person.pictures.map(pictureCard))
      : el("p.soft", person.elsewhere ? `${name} was enrolled elsewhere, so their pictures are not on this device.` : `There are none, so ${name} is not recognised.`),
    ...visits,
  ];
}

/** A hidden file chooser. `open` takes a choice from `settleName`, and adds what is picked to that person's pictures. */
function photoChooser() {
  const input = el("input", { type: "file", accept: "image/*,.heic,.heif", multiple: true, hidden: true });
  let choice;
  input.onchange = action(async () => {
    const files = [...input.files], notes = [];
    let added = 0;
    input.value = "";
    for (const [index, file] of files.entries()) {
      toast(`Adding photo ${index + 1} of ${files.length}…`);
      const preview = URL.createObjectURL(file);
      try {
        const picture = await shrunk(preview);
        const result = await propose("person/picture", choice, picture ?? file, picture && preview);
        if (result) choice = { name: result.name, expect: "existing" };
        if (result?.added) added += 1;
        else notes.push(`${file.name}: ${result ? "It is there already." : "It was left out."}`);
      } catch (error) {
        if (error.details?.stale) throw error;
        notes.push(`${file.name}: ${error.message}`);
      } finally {
        URL.revokeObjectURL(preview);
      }
    }
    toast([`${count(added, "photo")} added.`, ...notes].join("\n"));
    if (choice.expect === "existing") go(personAddress(choice.name), location.pathname === "/person");
  });
  return { node: input, open: (chosen) => ((choice = chosen), input.click()) };
}

/** A phone shrinks a photograph far sooner than a Pi. Null for a format that only the server may be able to read. */
async function shrunk(src) {
  const image = await new Promise((resolve) => el("img", { onload: ({ target }) => resolve(target), onerror: () => resolve(null), src }));
  if (!image) return null;
  const scale = Math.min(1, LONGEST_SIDE / Math.max(image.width, image.height));
  const canvas = el("canvas", { width: Math.ceil(scale * image.width), height: Math.ceil(scale * image.height) });
  const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
}
