// Downloads an attachment of a message or of a held send.

import { action } from "./actions.js";
import { attachment } from "./api.js";
import { el } from "./dom.js";
import { size } from "./format.js";
import { icon } from "./icons.js";

export function fileButton({ id, email }, { index, filename, size_bytes }) {
  const name = filename ?? `attachment-${index + 1}`;
  const label = [icon("file"), el("bdi", name), size_bytes !== undefined && el("small", size(size_bytes))];
  return action("button.file", {}, label, async () => {
    const href = URL.createObjectURL(await attachment({ message_id: id, email, attachment_index: index }));
    el("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}
