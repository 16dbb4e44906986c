// The owner's own reply to one message.

import { toast } from "./actions.js";
import { call } from "./api.js";
import { el } from "./dom.js";
import { editor } from "./editor.js";
import { sentence, subject } from "./format.js";
import { fields, thirdPartyWarning } from "./parts.js";
import { href } from "./route.js";

export const replyKey = ({ email, id }) => `reply ${email} ${id}`;

export const aboutReply = (message) => ({ title: subject(message), href: href({ view: "mail", id: message.id }) });

export function replyForm(message, onClosed) {
  const from = message.header_from;
  const recipients = message.reply_to ?? [from];
  const others = recipients.filter((address) => address?.toLowerCase() !== from?.toLowerCase());
  const submit = (text, revision) => send(message, text, revision);
  return el(
    "section.reply",
    fields({ "Your reply to": recipients.join(", ") }),
    thirdPartyWarning(others),
    editor({ key: replyKey(message), about: aboutReply(message), verb: "Send reply", submit, onClosed }),
  );
}

async function send({ id, email }, text, revision) {
  // With the key, pressing Send again after a lost connection sends no second copy.
  const sent = await call("reply_to_message", { message_id: id, email, text, idempotency_key: revision });
  if (sent.queued) toast("warn", "Your reply has not gone out yet. ", sentence(sent.queued_reason));
  else if (sent.status === "pending_review") toast("warn", "Your reply waits in the provider's review queue.");
  else toast("good", "The provider has taken your reply.");
}
