// The small pieces that several views share. A tone is "good", "warn", "bad", "info" or "plain".

import { el } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";
import { near } from "./route.js";

const TRUST = {
  owner: ["info", "Owner", "proven"],
  verified: ["good", "Verified", "proven"],
  unverified: ["bad", "Unverified", "doubtful"],
};

export const badge = (tone, text, symbol) => el(`span.badge.${tone}`, symbol && icon(symbol), text);

export function trustBadge({ trust, body_pending }) {
  if (trust === "own") return null;
  return body_pending ? badge("plain", "Fetching") : TRUST[trust] && badge(...TRUST[trust]);
}

export function linkTone({ account, link }) {
  return account ? { live: "good", polling: "warn", offline: "bad" }[link] : "plain";
}

/** The daemon's advice, in which commands stand between backticks. */
export const advice = (text) => text?.split("`").map((part, index) => (index % 2 ? el("code", part) : part));

export const notice = (tone, ...content) =>
  el(`div.notice.${tone}`, icon(tone === "good" ? "done" : "alert"), el("div", content));

export function problem({ message, remedy }) {
  return el(
    "div.problem",
    { role: "alert" },
    notice("bad", el("strong", advice(sentence(message))), el("p", advice(remedy))),
  );
}

export const empty = (symbol, title, hint) => el("div.empty", icon(symbol), el("h2", title), el("p", advice(hint)));

/** Names and values; those without a value are left out. */
export function fields(entries) {
  const given = Object.entries(entries).filter(([, value]) => value);
  return el(
    "dl.fields",
    given.map(([name, value]) => [el("dt", name), el("dd", value)]),
  );
}

export function figures(entries) {
  const figure = ([name, value]) => el("div", el("dt", name), el("dd", value));
  return el("dl.figures", Object.entries(entries).map(figure));
}

/** Each link is a label, an href and whether it is the current one. */
export function tabs(name, links) {
  const tab = ([label, href, isCurrent]) => el("a", { href, "aria-current": isCurrent, "data-key": label }, label);
  return el("nav.tabs", { "aria-label": name }, links.map(tab));
}

export function thirdPartyWarning(addresses) {
  if (!addresses?.length) return null;
  const recipients = el("strong", el("bdi", addresses.join(", ")));
  return notice("warn", "The reply goes to ", recipients, ", who did not write this mail. Its Reply-To asks for that.");
}

export const backLink = () =>
  el("a.back", { href: near({ id: null, hold: null }), "data-shortcut": "Escape" }, icon("back"), "Back");
