// The sidebar: links to each view and mailbox, with counts of what needs attention.

import { el } from "./dom.js";
import { count } from "./format.js";
import { icon } from "./icons.js";
import { badge, linkTone } from "./parts.js";
import { href } from "./route.js";

export function sidebar({ view, email, pending, faults, healthy, mailboxes }) {
  const shownMailbox = view === "mail" && email;
  const place = (name, label, symbol, key, mark) =>
    el(
      "a.place",
      {
        href: href({ view: name }),
        "aria-current": view === name && !shownMailbox,
        "data-key": name,
        "data-shortcut": key,
      },
      icon(symbol),
      el("span.label", label),
      mark,
    );
  const mailbox = (mailbox) =>
    el(
      "a.place",
      {
        href: href({ view: "mail", email: mailbox.email }),
        title: mailbox.email,
        "aria-current": shownMailbox === mailbox.email,
        "data-key": mailbox.email,
      },
      el(`span.dot.${linkTone(mailbox)}`, { role: "img", "aria-label": mailbox.link }),
      el("span.label", mailbox.email),
      mailbox.unread > 0 && el("span.tally", count(mailbox.unread)),
    );
  return [
    place("mail", "Mail", "mail", "1"),
    place("pending", "Pending", "clock", "2", pending > 0 && badge("warn", count(pending))),
    place("health", "Health", "pulse", "3", faults > 0 && badge(healthy ? "warn" : "bad", count(faults))),
    place("activity", "Activity", "chart", "4"),
    mailboxes.length > 0 && el("div.mailboxes", el("h2", "Mailboxes"), mailboxes.map(mailbox)),
  ];
}
