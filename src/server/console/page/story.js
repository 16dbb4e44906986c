// What `restante why` shows: the verdict on the sender, the timeline, and the message's current state.

import { el } from "./dom.js";
import { capital, exactTime, sentence, words } from "./format.js";
import { advice, badge } from "./parts.js";
import { current, href } from "./route.js";
import { cancelButton } from "./steering.js";

const TONES = {
  good: ["pass", "answered", "delivered", "sent"],
  warn: ["held", "review", "unanswered"],
  bad: ["fail", "parked", "failed", "bounced", "unknown"],
  info: ["waiting", "queued", "drafted"],
};

const PENDING_STATES = ["held", "parked", "review", "unknown", "failed", "unanswered"];

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";

export function story({ message, verdict, timeline, deliveries, sends }, authentication) {
  return [
    el("div.verdict", el("p", sentence(verdict)), authentication && el("span.badges", checks(authentication))),
    el(
      "ol.timeline",
      timeline.map((event) => step(event, sends)),
    ),
    deliveries.map((delivery) =>
      outcome(delivery.route ? `Route ${delivery.route}` : "Delivery", message.id, delivery),
    ),
    sends.map((send) => outcome("Outgoing mail", send.id, { ...send, state: send.schedule ?? send.state })),
  ];
}

function checks({ spf, dkim, dmarc }) {
  const named = [["SPF", spf], ...dkim.map((check) => ["DKIM", check]), ["DMARC", dmarc]];
  return named
    .filter(([, { status }]) => status)
    .map(([name, { status }]) => badge(toneOf(status), `${name} ${status}`));
}

function step({ at, route, what }, sends) {
  const withoutIds = sends.reduce((text, { id }) => text.replace(` ${id}`, ""), what);
  const time = el("time", { datetime: at }, exactTime(at));
  return el("li", el("span", capital(withoutIds), route && el("small", route)), time);
}

function outcome(title, id, { state, reason, detail, remedy, running }) {
  // The remedy for a pending state is a command, and the pending view has buttons for those.
  const isPending = PENDING_STATES.includes(state) && Boolean(remedy);
  const needsAdvice = remedy && (!isPending || state === "parked");
  return el(
    "div.outcome",
    badge(toneOf(state), words(reason === "no_route" ? "not_forwarded" : state)),
    el("div", el("strong", title), detail && `: ${detail}`, needsAdvice && el("p", advice(remedy))),
    isPending && current().view !== "pending" && el("a", { href: href({ view: "pending", id }) }, "Decide"),
    running && cancelButton(id),
  );
}
