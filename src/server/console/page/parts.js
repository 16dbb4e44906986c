// The small pieces that several views share. A tone is "good", "warn", "bad", "info" or "plain".

import { byId, el } from "./dom.js";
import { fullTime, sentence, shortTime } from "./format.js";
import { icon } from "./icons.js";
import { near } from "./route.js";

const TOAST_MS = 7000;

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

export const notice = (tone, ...content) => el(`div.notice.${tone}`, icon("alert"), el("div", content));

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

/** One line of a list, which leads to its details. */
export function row({ id, party, time, title, summary, badges, isUnread, isSelected }) {
  return el(
    `a.row${isUnread ? ".unread" : ""}`,
    { href: near({ id }), "data-key": id, "aria-current": isSelected },
    isUnread && el("span.unread-mark", { role: "img", "aria-label": "Unread", title: "Unread by the agent" }),
    el("bdi.party", party),
    el("time", { datetime: time, title: fullTime(time) }, shortTime(time)),
    el("bdi.title", title),
    summary && el("bdi.summary", summary),
    el("span.badges", badges),
  );
}

export const backLink = () =>
  el("a.back", { href: near({ id: null }), "data-shortcut": "Escape" }, icon("back"), "Back");

export function toast(tone, ...content) {
  const node = el(`div.toast.${tone}`, icon(tone === "bad" ? "alert" : "done"), el("div", content));
  byId("toasts").replaceChildren(node);
  setTimeout(() => node.remove(), TOAST_MS);
}

/** A button that does one thing at a time, and says so if that fails. */
export function action(selector, attributes, label, work) {
  const onclick = async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      await work();
    } catch ({ message, remedy }) {
      toast("bad", sentence(message), " ", advice(remedy));
    }
    button.ariaBusy = null;
  };
  const button = el(selector, { ...attributes, onclick }, label);
  return button;
}
