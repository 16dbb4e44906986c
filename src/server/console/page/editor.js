// A text box whose text is kept until it is sent, or until the owner agrees to discard it.

import { action, confirmed } from "./actions.js";
import { el } from "./dom.js";
import * as unsent from "./unsent.js";

const HINT = "Markdown works. The text is kept in this browser until you send or discard it.";

// Two tabs that have the same text open show each other's typing, so that neither overwrites the other.
addEventListener("storage", () => {
  for (const box of document.querySelectorAll("textarea[data-unsent]")) {
    const saved = unsent.load(box.dataset.unsent);
    if (!saved || saved.revision === box.dataset.revision) continue;
    box.value = saved.text;
    box.dataset.revision = saved.revision;
  }
});

/**
 * `key` names the text, and `about` is saved with it: a `title` and an `href` that lead back here, and anything else.
 * `submit(text, revision)` does what `verb` says; `revision` is a random id that changes whenever the text does.
 */
export function editor({ key, about, original = "", verb, submit, onClosed }) {
  const saved = unsent.load(key);
  const box = el("textarea", { "aria-label": "The text to send", dir: "auto", "data-unsent": key });
  box.value = saved?.text ?? original;
  box.dataset.revision = saved?.revision ?? crypto.randomUUID();
  box.oninput = () => {
    box.dataset.revision = crypto.randomUUID();
    if (box.value === original) unsent.drop(key);
    else unsent.save(key, { ...about, text: box.value, revision: box.dataset.revision });
  };
  const close = () => {
    unsent.drop(key);
    onClosed();
  };
  const send = async () => {
    if (!box.value.trim()) throw new Error("write some text first");
    box.readOnly = true;
    await submit(box.value, box.dataset.revision).finally(() => (box.readOnly = false));
    close();
  };
  const discard = async () => {
    if (box.value === original || (await confirmed("Discard what you wrote?", "Discard it"))) close();
  };
  // The buttons stand above the box, because a box that grows would keep moving them.
  return el(
    "div.editor",
    { tabindex: "-1" },
    el(
      "div.buttons",
      verb && action("button.primary", { "data-aim": "a", "data-guard": `submit ${key}` }, verb, send),
      action("button.danger", { "data-aim": "Escape", "data-guard": `discard ${key}` }, "Discard", discard),
    ),
    box,
    el("small", HINT),
  );
}

export function focusEditor(container) {
  const box = container.querySelector("textarea");
  box.focus();
  box.selectionStart = box.value.length;
}
