// Saving and sharing a visit's picture or clip. The server names the file.
import { request } from "./api.js";
import { ask, button, el, toast } from "./dom.js";

export function saveAndShare(thing, url, fileName) {
  const save = el("a.button", { href: url, download: fileName, ariaLabel: `Save ${thing}` }, "Save");

  async function share() {
    if (!navigator.canShare?.({ files: [new File([], fileName, { type: thing === "clip" ? "video/mp4" : "image/jpeg" })] })) {
      save.click(); // browsers share files only from HTTPS pages, and some never do
      return toast(`This browser cannot share from this page, so the ${thing} is being saved. Share it from your downloads.`);
    }
    const { content } = await request("GET", url, undefined, 300);
    const send = () => navigator.share({ files: [new File([content], fileName, { type: content.type })] }).catch((error) => {
      if (error.name !== "AbortError") throw error; // that one is the user's own Cancel
    });
    try {
      await send();
    } catch (error) {
      if (error.name !== "NotAllowedError") throw error;
      // After a long download, the browser wants a fresh tap.
      if (await ask(`The ${thing} is ready`, el("p", fileName), "Share")) await send();
    }
  }

  return [save, Object.assign(button("", "Share", share), { ariaLabel: `Share ${thing}` })];
}
