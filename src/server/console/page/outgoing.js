// Mail that has not been released yet, with everything that would go out.

import { el } from "./dom.js";
import { fileButton } from "./files.js";
import { fullTime, sender, subject } from "./format.js";
import { badge, fields } from "./parts.js";

/** Markup is shown as source, since rendering would conceal what it carries. */
const source = (title, code) => code && el("section.source", el("h3", title), el("pre", code));

const blindCopies = (bcc) => bcc?.length > 0 && [bcc.join(", "), " ", badge("warn", "Hidden from the others")];

/** A held send. `text` is the node that shows its text. */
export function outgoing(item, text) {
  const { to, cc = [], bcc = [], attachments = [] } = item;
  const envelope = fields({
    From: item.email,
    // `to` lists every recipient: those of To, then Cc, then Bcc.
    To: to.slice(0, to.length - cc.length - bcc.length).join(", "),
    Cc: cc.join(", "),
    Bcc: blindCopies(bcc),
    "Reply to": item.reply_to?.join(", "),
    Subject: el("bdi", subject(item)),
    Scheduled: item.send_at && fullTime(item.send_at),
  });
  const files = attachments.map((filename, index) => fileButton(item, { index, filename }));
  return el(
    "article.letter.outgoing",
    el("header", envelope),
    el(
      "div.body",
      text,
      files.length > 0 && el("div.files", files),
      source("HTML part", item.html),
      source("The provider's template", item.template && JSON.stringify(item.template, null, 2)),
    ),
  );
}

/** A message in the provider's own review queue. */
export function providerReview(held) {
  const envelope = fields({
    From: sender(held.header_from),
    To: held.to?.join(", "),
    Cc: held.cc?.join(", "),
    Bcc: blindCopies(held.bcc),
    Files: held.attachments?.map(({ filename }) => filename).join(", "),
  });
  const html = source("HTML part", held.html);
  return el("article.letter", el("header", envelope), el("div.body", el("div.text", { dir: "auto" }, held.text), html));
}
