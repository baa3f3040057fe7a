// What every way of naming shares: settling on a name, and ticking the visits that it also goes to.
import { address, api, portraits } from "./api.js";
import { ask, el, moment, photo } from "./dom.js";

export const nameInput = (label, value = "") =>
  el("input", { value, required: true, placeholder: label, ariaLabel: label, autocapitalize: "words" });

/**
 * A typed name as { name, expect }, where `expect` tells the server whether the user means a "new" or an "existing" person.
 * For a name that is taken, it asks. Null if the user backs out.
 */
export async function settleName(typed, picture, explain = () => null, own = null) {
  const found = await api("GET", address("name", { name: typed, own }));
  if (!found.taken) return { name: found.name, expect: "new" };
  const other = nameInput("Another name", found.free);
  other.required = false;
  const answer = await ask(`Is this the same ${found.name}?`, [
    portraits(picture, found.picture),
    el("p", `There is already someone called ${found.name}. `, explain(found)),
    el("div.row", other, el("button", { value: "other" }, "No, use this name")),
  ], "Yes, the same");
  if (answer === "other") return settleName(other.value || " ", picture, explain, own);
  return answer && { name: found.name, expect: "existing" };
}

/**
 * Pictures to tick, of which only the sure ones are ticked already. Those come first, and none scrolls out of sight.
 * `chosen()` gives the ticked ids, and `describe` turns their number into the sentence below them.
 */
export function tickList(offers, describe) {
  const summary = el("p.soft"), chosen = () => ticks.filter((tick) => tick.checked).map((tick) => tick.value);
  const onchange = () => (summary.textContent = describe(chosen().length));
  const title = (offer) => (offer.start ? moment(offer.start) : "Photograph");
  const ticks = offers.map((offer) => el("input", { type: "checkbox", checked: offer.sure, value: offer.id, ariaLabel: title(offer), onchange }));
  onchange();
  const cards = offers.map((offer, index) => el("label.card", ticks[index], photo(offer.tile), el("small", title(offer), !offer.sure && offer.name && ` · ${offer.name}`)));
  return { chosen, node: offers.length > 0 && el("div", el("div.ticks", cards), summary) };
}
