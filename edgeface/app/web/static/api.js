// Requests to the server.
import { ask, el, toast } from "./dom.js";

/** What the server said of itself when this view was opened: its cameras, and what it can do. */
export const home = {};

export const cameraName = (id) => home.cameras.find((camera) => camera.id === id)?.name ?? id;

export function address(path, query) {
  const given = Object.entries(query).filter(([, value]) => value);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** The response and its body. The time limit covers both, so a connection that hangs is a failure. */
export async function request(method, url, body, seconds = method === "GET" ? 20 : 120) {
  const json = body !== undefined && !(body instanceof Blob);
  const slow = method !== "GET" && setTimeout(toast, 1500, "Working…"); // a Pi takes a while over a gallery
  const controller = new AbortController(), limit = setTimeout(() => controller.abort(), 1000 * seconds);
  let response, content;
  try {
    response = await fetch(url, {
      method,
      body: json ? JSON.stringify(body) : body,
      headers: json ? { "Content-Type": "application/json" } : {},
      signal: controller.signal,
    });
    const isJson = response.headers.get("Content-Type") === "application/json";
    content = await (isJson ? response.json() : response.blob());
  } catch {
    throw new Error("edgeface does not answer.");
  } finally {
    clearTimeout(slow);
    clearTimeout(limit);
  }
  if (response.status === 401 && url !== "/api/sign-in") dispatchEvent(new CustomEvent("signed-out", { detail: content.secret }));
  if (!response.ok) {
    const fromProxy = response.status >= 502 ? "edgeface does not answer." : `${response.status} ${response.statusText}`;
    throw Object.assign(new Error(content.error ?? fromProxy), { status: response.status, details: content });
  }
  return { response, content };
}

export const api = async (method, path, ...rest) => (await request(method, `/api/${path}`, ...rest)).content;

/** Send a change, and put to the user any question that the server has about it. Null if they back out. */
export async function propose(path, query, body, picture) {
  try {
    return await api("POST", address(path, query), body);
  } catch (error) {
    const question = error.details?.question;
    if (!question) throw error;
    if (!(await ask(question.title, [portraits(picture), el("p", error.message)], question.agree))) return null;
    return propose(path, { ...query, [question.key]: 1 }, body, picture);
  }
}

export const portraits = (...sources) => el("div.portraits", sources.map((src) => src && el("img", { src, alt: "" })));
