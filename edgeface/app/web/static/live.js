// The cameras' pictures, and the latest visits.
import { api, home, request } from "./api.js";
import { button, el, moment, place, reload, repeat } from "./dom.js";
import { visitCard } from "./history.js";

const STALE_SECONDS = 3;
const ARROWS = { left: " ←", front: "", right: " →" };

export function liveView({ signal }) {
  const problems = el("p.note", { role: "alert" }), latest = el("div");
  let recent, shown;
  repeat(signal, 1500, async () => {
    recent = await api("GET", "latest", undefined, 5).catch((error) => ({
      visits: recent?.visits?.map((visit) => ({ ...visit, here: false })),
      problems: [error.message],
    }));
    if (JSON.stringify(recent) === shown) return;
    shown = JSON.stringify(recent);
    problems.textContent = recent.problems.join("\n");
    if (!recent.visits) return;
    latest.replaceChildren(recent.visits.length
      ? el("div.cards", recent.visits.map((visit) => visitCard(visit, moment)))
      : el("p.empty", "Nobody has come yet."));
  });
  const signOut = () => api("POST", "sign-out").then(reload);
  return [
    problems,
    el("div.cameras", home.cameras.map((camera) => cameraCard(camera, signal))),
    el("div.heading", el("h2", "Latest visits"), el("a", { href: "/history" }, "See all")),
    latest,
    home.locked && el("p.empty", button("", "Sign out", signOut)),
  ];
}

function cameraCard(camera, signal) {
  const summary = el("small");
  const view = livePicture(camera.id, signal, (live) => {
    const pace = live && `${Math.round(live.fps)} fps${live.behind ? ", behind" : ""}`;
    summary.textContent = live ? `${live.present || "Nobody"} in view · ${pace}` : "Not live";
    summary.title = live?.behind ?? "";
  });
  const adjust = el("a", { href: `/cameras/${camera.id}` }, "Adjust");
  return el("section.camera", view, el("footer", el("div", el("b", camera.name), summary), adjust));
}

/** A picture that keeps itself fresh. `report` gets each frame's details, or null once it is not live. */
export function livePicture(id, signal, report) {
  const canvas = el("canvas", { width: 640, height: 360, role: "img", ariaLabel: "The camera's view" });
  const faces = el("div.layer"), message = el("div.layer.message", "Connecting…");
  const view = el("div.view.stale", canvas, faces, message);
  let timer;

  function stale(reason) {
    clearTimeout(timer);
    view.classList.add("stale");
    message.textContent = reason;
    faces.replaceChildren();
    report(null);
  }

  document.addEventListener("visibilitychange", () => stale("Connecting…"), { signal });
  repeat(signal, 150, async () => {
    try {
      // The boxes come in a header of the picture itself, so they cannot belong to another frame.
      const { response, content } = await request("GET", `/api/cameras/${id}/live`, undefined, 2 * STALE_SECONDS);
      const live = JSON.parse(response.headers.get("Edgeface-Live"));
      const bitmap = await createImageBitmap(content);
      Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
      canvas.getContext("2d").drawImage(bitmap, 0, 0);
      view.style.setProperty("--aspect", bitmap.width / bitmap.height);
      bitmap.close();
      view.classList.remove("stale");
      drawFaces(faces, live);
      report(live);
      clearTimeout(timer);
      timer = setTimeout(stale, 1000 * STALE_SECONDS, "edgeface does not answer.");
    } catch (error) {
      stale(error.message);
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  });
  return view;
}

function drawFaces(layer, { faces, size }) {
  const style = (face) => (face.name ? ".known" : "");
  const boxes = faces.map((face) => place(el(`div.face${style(face)}`), face.box.map((value, i) => value / size[i % 2])));
  layer.replaceChildren(...boxes);
  const heads = boxes.map((box) => ({ x: box.offsetLeft, y: box.offsetTop, width: box.offsetWidth, height: box.offsetHeight }));
  const taken = [];
  faces.forEach((face, index) => {
    const caption = layer.appendChild(el(`div.caption${style(face)}`, (face.name ?? "Someone") + ARROWS[face.direction]));
    const spots = spotsAround(heads[index], caption, layer);
    const clearOf = (others) => spots.find((spot) => others.every((other) => apart(spot, other)));
    const spot = clearOf([...taken, ...heads]) ?? clearOf(taken) ?? spots[0];
    Object.assign(caption.style, { left: `${spot.x}px`, top: `${spot.y}px`, width: `${spot.width}px` });
    taken.push(spot);
  });
}

const apart = (a, b) => a.x >= b.x + b.width || b.x >= a.x + a.width || a.y >= b.y + b.height || b.y >= a.y + a.height;

/** Places for a caption inside the picture, the best first: under the head, above it, and ever further off. */
function spotsAround(head, caption, layer) {
  const width = caption.offsetWidth + 1, height = caption.offsetHeight + 2;
  const within = (value, most) => Math.max(0, Math.min(value, most - 1));
  const below = head.y + head.height + 2, above = head.y - height;
  return [0, -1, 1, -2, 2].flatMap((column) =>
    [0, 1, 2, 3, 4, 5].flatMap((row) => [below + row * height, above - row * height]).map((y) => ({
      x: within(head.x + (head.width - width) / 2 + column * width, layer.clientWidth - width),
      y: within(y, layer.clientHeight - height),
      width,
      height,
    })));
}
