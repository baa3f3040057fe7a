// Building the page. Text only ever becomes text nodes, so a name cannot turn into markup.

/** el("a.card", { href }, ...children); the properties may be left out, and so may any child that is falsy. */
export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (rest[0]?.constructor === Object) Object.assign(node, rest.shift());
  node.append(...rest.flat(2).filter(Boolean));
  return node;
}

/** Position a node by [x, y, width, height] as shares of its parent. */
export function place(node, shares) {
  ["left", "top", "width", "height"].forEach((side, index) => (node.style[side] = `${100 * shares[index]}%`));
  return node;
}

/** It is asked for twice, as the picture of a visit in progress is gone for a moment while it is replaced. */
export function photo(src, again = true) {
  if (!src) return el("span.photo");
  function onerror({ target }) {
    const blank = photo();
    target.replaceWith(blank);
    if (again) setTimeout(() => blank.replaceWith(photo(src, false)), 500);
  }
  return el("img.photo", { alt: "", loading: "lazy", src, onerror });
}

let toastTimer;
export function toast(message) {
  const node = document.getElementById("toast");
  node.textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (node.textContent = ""), 2500 + 50 * message.length);
}

/** An event handler that shows its failure, and cannot run twice at once. A page that proves out of date is redrawn. */
export function action(work) {
  let busy = false;
  return async (event) => {
    event.preventDefault();
    if (busy) return;
    const button = event.submitter ?? event.currentTarget;
    busy = button.disabled = true;
    try {
      await work(event);
    } catch (error) {
      toast(error.message);
      if (error.status === 404 || error.details?.stale) reload();
    }
    busy = button.disabled = false;
  };
}

export const button = (style, label, work) => el(`button${style}`, { type: "button", onclick: action(work) }, label);

/** Resolves to the value of the button that was pressed, or to null. The body may hold buttons of its own. */
export function ask(title, body, agree, style = ".primary") {
  const form = el("form", { method: "dialog" },
    el("h2", { tabIndex: -1, autofocus: true }, title),
    body,
    el("div.row",
      el("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      el(`button${style}`, { value: "yes" }, agree)));
  const dialog = document.body.appendChild(el("dialog", form));
  dialog.showModal();
  return new Promise((resolve) => {
    // Resolved within the tap itself, since only then does Safari open a file chooser or the share sheet.
    form.onsubmit = ({ submitter }) => resolve(submitter?.value ?? "yes");
    dialog.onclose = () => {
      dialog.remove();
      resolve(null);
    };
  });
}

/** Keep something with this entry of the browser's history, for Back and for a reload. */
export const remember = (state, address) => history.replaceState({ ...history.state, ...state }, "", address);

export function go(address, replace = false) {
  history[replace ? "replaceState" : "pushState"]({ from: replace ? history.state?.from : location.pathname }, "", address);
  dispatchEvent(new Event("navigated"));
}

export function reload() {
  remember({ scroll: scrollY });
  dispatchEvent(new Event("navigated"));
}

/** Return to the view that led here, as it was left. */
export const goBack = (otherwise) => (history.state?.from ? history.back() : go(otherwise, true));

/** Call `work` again and again, while the page is in sight and until `signal` ends it. */
export async function repeat(signal, milliseconds, work) {
  while (!signal.aborted) {
    if (!document.hidden) await work();
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}

export const count = (number, thing) => `${number.toLocaleString()} ${thing}${number === 1 ? "" : "s"}`;

export const clockTime = (time) => new Date(time).toLocaleTimeString([], { timeStyle: "short" });

export function dayName(time) {
  const date = new Date(time), today = new Date(), yesterday = new Date();
  yesterday.setDate(today.getDate() - 1);
  if (date.toDateString() === today.toDateString()) return "Today";
  if (date.toDateString() === yesterday.toDateString()) return "Yesterday";
  const year = date.getFullYear() === today.getFullYear() ? undefined : "numeric";
  return date.toLocaleDateString([], { weekday: "short", day: "numeric", month: "short", year });
}

export const moment = (time) => `${dayName(time)}, ${clockTime(time)}`;

export const fullTime = (time) => new Date(time).toLocaleString([], { dateStyle: "full", timeStyle: "long" });
