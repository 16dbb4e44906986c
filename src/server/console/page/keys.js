// Keyboard shortcuts. An element names its own key: `data-shortcut` presses it, and `data-aim` only moves the focus
// to it, so that no single stray key sends or rejects mail.

import { byId } from "./dom.js";
import { href } from "./route.js";

const COMMANDS = {
  j: () => step(1),
  k: () => step(-1),
  "?": () => byId("keys").showModal(),
  "/": () => {
    if (byId("search")?.checkVisibility()) return byId("search").select();
    addEventListener("hashchange", () => byId("search").select(), { once: true });
    location.hash = href({ view: "mail" });
  },
};

function step(by) {
  const rows = [...document.querySelectorAll("a.row")];
  // The URL comes first, because the rows learn of a new selection only when the list has loaded again.
  const selected =
    rows.find((row) => row.hash === location.hash) ?? rows.find((row) => row.hasAttribute("aria-current"));
  const next = rows[selected ? rows.indexOf(selected) + by : 0];
  if (!next && by > 0) document.querySelector(".list .more")?.focus();
  next?.scrollIntoView({ block: "nearest" });
  next?.click();
}

function command(key) {
  const named = (attribute) => {
    // If several elements have the key, it belongs to the one in the editor that was last used, or else to the first.
    const selector = `[${attribute}="${CSS.escape(key)}"]`;
    return document.activeElement.closest(".editor")?.querySelector(selector) ?? document.querySelector(selector);
  };
  const [pressed, aimed] = [named("data-shortcut"), named("data-aim")];
  return COMMANDS[key] ?? (aimed && (() => aimed.focus())) ?? (pressed && (() => pressed.click()));
}

function leaveField(field) {
  field.blur();
  field.closest(".editor")?.focus();
}

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || document.querySelector("dialog[open]"))
    return;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") leaveField(event.target);
    return;
  }
  const run = command(event.key);
  if (!run) return;
  event.preventDefault();
  if (!event.repeat || ["j", "k"].includes(event.key)) run();
}
