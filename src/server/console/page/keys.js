// Keyboard shortcuts. An element names its own key: `data-shortcut` presses it, and `data-aim` only moves the focus
// to it, so that no single stray key sends or rejects mail.

import { byId } from "./dom.js";
import { current, href } from "./route.js";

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
  const rows = [...document.querySelectorAll(".row")];
  const selected = rows.findIndex((row) => row.dataset.key === current().id);
  const next = rows[selected < 0 ? 0 : selected + by];
  (next ?? (by > 0 ? document.querySelector(".list .more") : null))?.focus();
  next?.click();
}

function command(key) {
  const named = (attribute) => document.querySelector(`[${attribute}="${CSS.escape(key)}"]`);
  const [pressed, aimed] = [named("data-shortcut"), named("data-aim")];
  return COMMANDS[key] ?? (aimed && (() => aimed.focus())) ?? (pressed && (() => pressed.click()));
}

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || byId("keys").open) return;
  if (event.target.matches("input, textarea")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const run = command(event.key);
  if (!run) return;
  event.preventDefault();
  run();
}
