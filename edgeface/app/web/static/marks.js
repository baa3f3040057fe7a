// Things that were marked "Not a face".
import { api, cameraName, portraits } from "./api.js";
import { ask, button, count, el, moment, photo, reload, toast } from "./dom.js";
import { tickList } from "./naming.js";

export const EFFECT = "It starts no more visits while it stays in its place. A person in front of it still does.";

export async function marksView() {
  const { marks } = await api("GET", "marks");
  return [
    el("h1", "Marked “Not a face”"),
    el("p.soft", "These things start no visits while they stay in their places. A mark stays until you undo it."),
    marks.length
      ? el("div.cards", marks.map((mark) => el("div.card",
        photo(mark.picture),
        el("b", cameraName(mark.camera)),
        el("small", moment(mark.time)),
        button("", "Undo", () => unmark(mark.id)))))
      : el("p.empty", "Nothing is marked."),
  ];
}

export async function mark(visit) {
  const path = `visits/${visit.id}/not-a-face`, { offers } = await api("GET", path);
  const others = tickList(offers, (ticked) => `The mark also covers ${count(ticked, "other visit")} of the same thing.`);
  if (!(await ask("Mark this as not a face?", [portraits(visit.tile), el("p", EFFECT), others.node], "Not a face"))) return;
  const { visits } = await api("POST", path, { also: others.chosen() });
  toast(`${count(visits, "visit")} marked.`);
  reload();
}

export async function unmark(id) {
  const { marks } = await api("DELETE", `marks/${id}`);
  toast(`${marks > 1 ? `All ${marks} marks on it are` : "The mark is"} removed. It can start visits again.`);
  reload();
}
