// Which view an address shows, and signing in.
import { api, home } from "./api.js";
import { action, ask, el, go, remember } from "./dom.js";
import { historyView } from "./history.js";
import { liveView } from "./live.js";
import { marksView } from "./marks.js";
import { peopleView, personView } from "./people.js";
import { visitView } from "./visit.js";
import { zonesView } from "./zones.js";

// By path: the view, and the tab that it belongs to.
const VIEWS = {
  "/": [liveView, "/"],
  "/cameras/<id>": [zonesView, "/"],
  "/marks": [marksView, "/"],
  "/history": [historyView, "/history"],
  "/visits/<id>": [visitView, "/history"],
  "/people": [peopleView, "/people"],
  "/person": [personView, "/people"],
};
const main = document.querySelector("main"), nav = document.querySelector("nav");
const RETRY_MILLISECONDS = 2000;
let showing = new AbortController(), shownAt, drawn = false;
let unsaved = null; // a view's own test of whether leaving it loses anything

function leaveView() {
  [unsaved, drawn] = [null, false];
  showing.abort();
  showing = new AbortController();
  return showing.signal;
}

function withoutToken() {
  const url = new URL(location);
  url.searchParams.delete("token");
  return url;
}

function missingView() {
  throw Object.assign(new Error("There is no such page."), { status: 404 });
}

async function show() {
  const signal = leaveView(), scroll = history.state?.scroll ?? 0;
  const [, first, id, ...rest] = location.pathname.replace(/(.)\/$/, "$1").split("/");
  const [view, tab] = VIEWS[[`/${first}`, id && "<id>", ...rest].filter(Boolean).join("/")] ?? [missingView];
  if (location.href !== shownAt) for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  let content, failed = false;
  try {
    Object.assign(home, await api("GET", "home", undefined, 6));
    if (location.search.includes("token=")) remember({}, withoutToken());
    content = await view({ id, query: new URLSearchParams(location.search), signal, guard: (test) => (unsaved = test) });
  } catch (error) {
    failed = true;
    const passing = !(error.status < 500);
    content = el("div.empty", el("p", error.message), passing && el("p", "Trying again…"));
    if (passing) setTimeout(() => signal.aborted || show(), RETRY_MILLISECONDS);
  }
  if (signal.aborted) return;
  nav.hidden = false;
  for (const link of nav.querySelectorAll("a")) link.ariaCurrent = link.pathname === tab ? "page" : null;
  main.replaceChildren(el("div", content));
  scrollTo(0, scroll);
  [shownAt, drawn] = [location.href, !failed];
}

const agreesToLeave = () => ask("Leave without saving?", el("p", "Your changes are not in use yet."), "Leave", ".danger");

function showSignIn({ detail: secret }) {
  leaveView();
  if (main.querySelector(".sign-in")) return;
  const label = secret === "token" ? "Token" : "Password";
  const problem = el("p.note", { role: "alert" }, location.search.includes("token=") && "The token in this address is wrong.");
  const password = el("input", {
    type: "password", required: true, autocomplete: "current-password", placeholder: label, ariaLabel: label,
  });
  const submit = action(async () => {
    try {
      await api("POST", "sign-in", { password: password.value });
    } catch (error) {
      problem.textContent = error.message;
      return password.select();
    }
    go(withoutToken(), true);
  });
  nav.hidden = true;
  main.replaceChildren(el("form.sign-in", { onsubmit: submit },
    el("img", { src: "/static/icon.svg", alt: "" }),
    el("h1", "edgeface"),
    problem,
    password,
    el("button.primary", "Sign in"),
    el("small", `The ${secret} is under [page] in the configuration file.`)));
  password.focus();
}

const rememberScroll = () => drawn && remember({ scroll: scrollY });
let scrolling;

addEventListener("click", async (event) => {
  const link = event.target.closest("a[href]:not([download])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (unsaved?.() && !(await agreesToLeave())) return;
  rememberScroll();
  go(link.href);
});
addEventListener("popstate", async () => {
  if (!unsaved?.()) return show();
  history.pushState(null, "", shownAt); // Back cannot be refused, only undone
  if (!(await agreesToLeave())) return;
  unsaved = null;
  history.back();
});
addEventListener("beforeunload", (event) => (unsaved?.() ? event.preventDefault() : void rememberScroll()));
addEventListener("scroll", () => {
  clearTimeout(scrolling); // Safari sends no beforeunload, and limits how often the history may be written
  scrolling = setTimeout(rememberScroll, 300);
});
addEventListener("navigated", show);
addEventListener("signed-out", showSignIn);
history.scrollRestoration = "manual";
show();
