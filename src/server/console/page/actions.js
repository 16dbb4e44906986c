// Buttons that call the daemon, the toast that tells the result, and the dialog that asks first.

import { byId, el } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";
import { advice } from "./parts.js";

const TOAST_MS = 7000;
const UNCONFIRMED = "What you asked for may or may not have been done. Check once the daemon is back.";

export function toast(tone, ...content) {
  const node = el(`div.toast.${tone}`, icon(tone === "good" ? "done" : "alert"), el("div", content));
  node.onclick = () => node.remove();
  byId("toasts").replaceChildren(node);
  // A failure stays until it is clicked or replaced, so that it cannot be missed.
  if (tone !== "bad") setTimeout(() => node.remove(), TOAST_MS);
}

/** A button that says so if its work fails. While it works, no button of its `.buttons` group takes input. */
export function action(selector, attributes, label, work) {
  const onclick = async () => {
    const group = button.closest(".buttons") ?? button;
    if (group.hasAttribute("aria-busy")) return;
    group.setAttribute("aria-busy", "true");
    try {
      await work();
    } catch ({ code, message, remedy }) {
      const isUnconfirmed = code === "unreachable" && "data-guard" in attributes;
      toast("bad", advice(sentence(message)), " ", advice(isUnconfirmed ? UNCONFIRMED : remedy));
    }
    group.removeAttribute("aria-busy");
  };
  const button = el(selector, { ...attributes, onclick }, label);
  return button;
}

/** Asks a question, and resolves to whether the owner chose `verb`. */
export function confirmed(question, verb, ...details) {
  const answer = (value) => () => dialog.close(value);
  const dialog = el(
    "dialog.question",
    { "aria-label": question },
    el("h2", question),
    details,
    el(
      "div.buttons",
      el("button", { onclick: answer("no"), autofocus: true }, "Cancel"),
      el("button.danger", { onclick: answer("yes"), "data-guard": question }, verb),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
