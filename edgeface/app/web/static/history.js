// Visits by day, person and camera.
import { address, api, cameraName, home } from "./api.js";
import { button, clockTime, dayName, el, photo, remember, repeat } from "./dom.js";

const KINDS = { stranger: "Strangers", motion: "Movement", "not-a-face": "Not a face" };

export const who = (visit) => KINDS[visit.kind] ?? visit.name ?? (visit.in_progress ? "Someone" : "Stranger");

export function visitCard(visit, time = clockTime) {
  return el(visit.name ? "a.card" : "a.card.unnamed", { href: `/visits/${visit.id}` },
    photo(visit.tile),
    visit.here && el("span.badge", "Here now"),
    el("b", who(visit)),
    el("small", time(visit.start)),
    home.cameras.length > 1 && el("small", cameraName(visit.camera)));
}

/** Calls `changed` with each new state of a visit. While the server is silent, nobody is known to be here. */
export function followVisit(visit, signal, changed) {
  repeat(signal, 2000, async () => {
    const now = await api("GET", `visits/${visit.id}`, undefined, 5)
      .catch((error) => ({ ...visit, here: false, gone: error.status === 404 }));
    if (!signal.aborted && JSON.stringify(now) !== JSON.stringify(visit)) changed(now, visit);
    visit = now;
  });
}

function followedCard(visit, signal) {
  let card = visitCard(visit);
  if (visit.in_progress) {
    const ended = new AbortController();
    signal.addEventListener("abort", () => ended.abort());
    followVisit(visit, ended.signal, (now) => {
      card.replaceWith((card = visitCard(now)));
      if (!now.in_progress || now.gone) ended.abort();
    });
  }
  return card;
}

/** Visits under a heading for each day, with a button for older ones. */
export async function visitList(filters, signal) {
  const list = el("div"), more = button("", "Show older visits", async () => {
    await load();
    remember({ pages });
  });
  let before, day, cards, pages = 0;

  async function load() {
    const page = await api("GET", address("visits", { ...filters, before }));
    for (const visit of page.visits) {
      if (dayName(visit.start) !== day) {
        [day, cards] = [dayName(visit.start), el("div.cards")];
        list.append(el("h2", day), cards);
      }
      cards.append(followedCard(visit, signal));
    }
    [before, more.hidden, pages] = [page.next, !page.next, pages + 1];
  }

  do await load(); while (before && pages < history.state?.pages);
  return cards ? [list, el("p.empty", more)] : [el("p.empty", "No visits.")];
}

/** The start and the end of a day, in the reader's own time zone. Null if there is no such day. */
function dayRange(day) {
  const midnight = new Date(`${day}T00:00`);
  if (!/^[12]\d{3}-\d\d-\d\d$/.test(day) || midnight.getDate() !== Number(day.slice(8))) return null;
  const since = midnight.toISOString();
  midnight.setDate(midnight.getDate() + 1);
  return { since, until: midnight.toISOString() };
}

/** What is wrong with filters that were typed into the address, or bookmarked long ago. */
function faultOf({ day, person, kind, camera }, known) {
  if (day && !dayRange(day)) return `“${day}” is not a date such as 2026-06-01.`;
  if (person && !known.names.includes(person)) return `Nobody is called “${person}”. They may have been renamed or forgotten.`;
  if (kind && !Object.hasOwn(KINDS, kind)) return `“${kind}” is not a kind of visit.`;
  if (camera && !known.cameras.includes(camera)) return `There is no camera “${camera}”.`;
  return null;
}

export async function historyView({ query, signal }) {
  const known = await api("GET", "filters"), results = el("div");
  let filters = Object.fromEntries(["day", "person", "kind", "camera"].map((key) => [key, query.get(key) ?? ""]));

  /** Only the list is redrawn, so that a date can be typed without losing the focus. */
  async function showResults() {
    const wanted = filters, { day, ...others } = wanted, fault = faultOf(wanted, known);
    const list = fault
      ? [el("p.note", { role: "alert" }, fault, " ", el("a", { href: "/history" }, "Show all visits"))]
      : await visitList({ ...others, ...(day && dayRange(day)) }, signal);
    if (wanted === filters) results.replaceChildren(...list);
  }

  function change(changes) {
    filters = { ...filters, ...changes };
    remember({ pages: 1 }, address("/history", filters));
    showResults().catch((error) => results.replaceChildren(el("p.note", error.message)));
  }

  function choice(label, options) {
    const select = el("select", { onchange: () => change(options[select.selectedIndex][1]) },
      options.map(([title]) => el("option", title)));
    select.selectedIndex = options.findIndex(([, values]) => Object.keys(values).every((key) => filters[key] === values[key]));
    return el("label", label, select);
  }

  await showResults();
  return [
    el("h1", "History"),
    !home.stored && el("p.note", "Storage is off, so only the latest visits are shown, until edgeface restarts."),
    el("div.filters",
      el("label", "Day", el("input", {
        type: "date",
        value: dayRange(filters.day) ? filters.day : "",
        // A year that is being typed passes through 0002, 0020 and 0202.
        onchange: ({ target }) => target.value.startsWith("0") || change({ day: target.value }),
      })),
      choice("Who", [
        ["Everyone", { person: "", kind: "" }],
        ...known.names.map((name) => [name, { person: name, kind: "" }]),
        ...Object.entries(KINDS).map(([value, title]) => [title, { person: "", kind: value }]),
      ]),
      known.cameras.length > 1 && choice("Camera", [
        ["All cameras", { camera: "" }],
        ...known.cameras.map((id) => [cameraName(id), { camera: id }]),
      ])),
    results,
  ];
}
