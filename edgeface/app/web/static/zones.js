// Drawing ignore zones and the smallest face on a camera's live picture.
import { api, cameraName, home } from "./api.js";
import { ask, button, count, el, go, place, reload, toast } from "./dom.js";
import { livePicture } from "./live.js";

const LEAST_SIDE = 0.02; // of the picture; anything less was a tap

export async function zonesView({ id, signal, guard }) {
  const path = `cameras/${id}/view`, saved = await api("GET", path);
  let { ignore, min_size } = saved, height, automatic;
  const layer = el("div.layer.drawing"), smallest = el("div.smallest"), caption = el("b");
  const slider = el("input", { type: "range", min: Math.min(saved.least, min_size ?? saved.least), max: saved.most });
  const toAutomatic = button("", "Use the automatic size", () => setSize(null));
  guard(() => JSON.stringify([ignore, min_size]) !== JSON.stringify([saved.ignore, saved.min_size]));

  /** It belongs to the picture and not to its zone, so that no edge and no other zone hides it. */
  function removeButton(zone) {
    const [x, y, width] = zone, remove = button(".corner", "✕", () => {
      ignore = ignore.filter((other) => other !== zone);
      draw();
    });
    remove.ariaLabel = "Remove this zone";
    remove.style.left = `max(0px, ${100 * (x + width)}% - 2.75rem)`;
    remove.style.top = `min(${100 * y}%, 100% - 2.75rem)`;
    return remove;
  }

  function draw() {
    const size = min_size ?? automatic;
    layer.replaceChildren(smallest, ...ignore.map((zone) => place(el("div.zone"), zone)), ...ignore.map(removeButton));
    caption.textContent = `Smallest face: ${min_size ? `${min_size} px` : `automatic${size ? `, ${size} px` : ""}`}`;
    [smallest.hidden, slider.disabled, toAutomatic.hidden] = [!height, !height, !min_size];
    smallest.style.height = `${(100 * size) / height}%`;
    slider.value = size ?? saved.least;
  }

  function setSize(size) {
    min_size = size === automatic ? null : size;
    draw();
  }

  const view = livePicture(id, signal, (live) => {
    if (!live || height === live.size[1]) return;
    [height, automatic] = [live.size[1], live.automatic_min_size];
    slider.max = Math.min(saved.most, Math.max(height / 2, min_size));
    draw();
  });
  view.append(layer);
  slider.oninput = () => setSize(slider.valueAsNumber);
  onDrag(layer, (zone) => {
    if (zone) ignore = [...ignore, zone];
    draw();
  });
  draw();

  async function save() {
    await api("PUT", path, { ignore, min_size });
    toast(home.stored ? "Saved." : "In use until edgeface restarts, as storage is off.");
    go("/");
  }

  async function reset() {
    const now = await api("GET", path), inWords = (settings) =>
      `${count(settings.ignore.length, "zone")} and ${settings.min_size ? `a smallest face of ${settings.min_size} px` : "the automatic smallest face"}`;
    const text = `The camera has ${inWords(now)}. It returns to the configuration file's ${inWords(now.configured)}.`;
    if (!(await ask("Reset this camera?", el("p", text), "Reset", ".danger"))) return;
    await api("DELETE", path);
    reload();
  }

  return [
    el("div.heading", el("h1", cameraName(id)), button(".primary", "Save", save)),
    el("div.columns.wide", el("div.camera", view), el("div",
      el("section.panel",
        el("h2", "Places to ignore"),
        el("p.soft", "Drag across a poster, a screen or the pavement. Faces and movement there start no visit."),
        el("label", caption, slider),
        el("p.soft", "Faces smaller than the oval start no visit. Raise it to leave out passers-by."),
        toAutomatic),
      el("div.row",
        saved.changed && button("", "Reset", reset),
        el("a.button", { href: "/marks" }, "Marked “Not a face”")))),
  ];
}

/** Calls `done` with each rectangle drawn, in shares of the layer, or with null. */
function onDrag(layer, done) {
  function share({ clientX, clientY }) {
    const { left, top, width, height } = layer.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map((value) => Math.max(0, Math.min(value, 1)));
  }

  layer.onpointerdown = (down) => {
    if (down.target.closest("button") || !down.isPrimary) return;
    const [x, y] = share(down), node = layer.appendChild(el("div.zone"));
    let zone = [x, y, 0, 0];
    place(node, zone);
    layer.setPointerCapture(down.pointerId);
    layer.onpointermove = (move) => {
      const [u, v] = share(move);
      zone = [Math.min(x, u), Math.min(y, v), Math.abs(x - u), Math.abs(y - v)];
      place(node, zone);
    };
    layer.onpointerup = layer.onpointercancel = ({ type }) => {
      layer.onpointermove = layer.onpointerup = layer.onpointercancel = null;
      done(type === "pointerup" && Math.min(zone[2], zone[3]) >= LEAST_SIDE ? zone : null);
    };
  };
}
