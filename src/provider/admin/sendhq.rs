//! SendHQ's operations, under the names that its MCP server uses. Every route here is in its OpenAPI file. Drafts and
//! labels are left out because local tools have the same names, and sends because they go through the outbox.

use std::sync::LazyLock;

use super::{
    Effect, Operation, Place, Shape,
    argument::{choice, count, flag, integer, object, records, text, time},
};

pub static OPERATIONS: LazyLock<Vec<Operation>> = LazyLock::new(|| {
    [emails, templates, domains, inboxes, deliverability].into_iter().flat_map(|group| group()).collect()
});

const MAX_LIMIT: u64 = 200;

fn row(name: &'static str, route: &'static str, description: &'static str) -> Operation {
    Operation::new(name, route, description)
}

/// An operation whose route returns the whole list, which is then paged locally.
fn list(name: &'static str, route: &'static str, description: &'static str) -> Operation {
    let paging = [integer("limit", 1, MAX_LIMIT), count("offset")].map(|argument| argument.at(Place::Local));
    row(name, route, description).takes(paging).shaped(Shape::Slice)
}

fn emails() -> Vec<Operation> {
    vec![
        row("list_emails", "GET /emails", "Lists the whole workspace's mail, mirrored or not.")
            .showing_mail()
            .takes([choice("direction", &["in", "out"]), flag("unread"), text("status"), text("query")])
            .takes([text("inbox_id"), text("domain"), text("from"), text("to"), time("after"), time("before")])
            .takes([integer("limit", 1, MAX_LIMIT), count("offset")]),
        row("get_email", "GET /emails/{email_id}", "Shows any email of the workspace.").showing_mail(),
        row("mark_email", "PATCH /emails/{email_id}", "Marks any email of the workspace read or unread.")
            .takes([flag("read").required()]),
        row("delete_email", "DELETE /emails/{email_id}", "Deletes an email at the provider, for good.")
            .needs_confirmation(),
        list(
            "list_email_events",
            "GET /emails/{email_id}/events",
            "Lists an email's deliveries, bounces and complaints.",
        ),
        row("download_attachment", "GET /attachments/{attachment_id}", "Returns a stored file, in base64.")
            .shaped(Shape::Bytes),
        row("delete_attachment", "DELETE /attachments/{attachment_id}", "Deletes a stored file, for good."),
        row("list_sending_identities", "GET /sending-identities", "Lists the domains and addresses that may send."),
    ]
}

fn templates() -> Vec<Operation> {
    vec![
        list("list_templates", "GET /templates", "Lists the workspace's templates.")
            .takes([choice("lifecycle", &["active", "archived", "all"]), text("query")]),
        row("get_template", "GET /templates/{template_id}", "Shows a template's draft, releases and use."),
        row("create_template", "POST /templates", "Starts a template. A send names it by its `key`.").takes([
            text("name").required(),
            text("key"),
            text("starter"),
        ]),
        row("update_template_draft", "PUT /templates/{template_id}/draft", "Saves a template's draft.").takes([
            count("revision").required().about("The revision that is being edited."),
            text("name"),
            text("subject_template").at(Place::Body("subjectTemplate")),
            text("text_template").at(Place::Body("textTemplate")),
            text("html_template").at(Place::Body("htmlTemplate")),
            records("variables", [text("key").required(), text("type"), flag("required")]),
            object("sample_data").at(Place::Body("sampleData")),
        ]),
        row("create_template_draft", "POST /templates/{template_id}/draft", "Starts a draft from the latest release."),
        row("render_template", "POST /templates/{template_id}/render", "Renders a template, sending nothing.")
            .takes([object("data")])
            .effect(Effect::Read),
        row("publish_template", "POST /templates/{template_id}/publish", "Makes the draft the release that sends use."),
        row("archive_template", "POST /templates/{template_id}/archive", "Takes a template out of use."),
        row("restore_template", "POST /templates/{template_id}/restore", "Puts an archived template back in use."),
    ]
}

fn domains() -> Vec<Operation> {
    vec![
        list("list_domains", "GET /domains", "Lists the workspace's domains."),
        row("get_domain", "GET /domains/{domain_id}", "Shows a domain's DNS records and verification state."),
        row("add_domain", "POST /domains", "Adds a domain, and returns the DNS records to publish.")
            .takes([text("name").required()]),
        row("verify_domain", "POST /domains/{domain_id}/verify", "Checks a domain's DNS records now.")
            .effect(Effect::Set),
        row("delete_domain", "DELETE /domains/{domain_id}", "Removes a domain for good.")
            .needs_confirmation()
            .removing_mailboxes(),
    ]
}

fn inboxes() -> Vec<Operation> {
    vec![
        list("list_inboxes", "GET /inboxes", "Lists the workspace's inboxes.").takes([text("domain_id")]),
        row("get_inbox", "GET /inboxes/{inbox_id}", "Shows one inbox."),
        row("create_inbox", "POST /inboxes", "Creates an inbox on one of the workspace's domains.")
            .takes([text("domain_id").required(), text("local_part").required(), text("name")])
            .adding_mailbox("address"),
        row("update_inbox", "PATCH /inboxes/{inbox_id}", "Renames an inbox, or turns it on or off.")
            .takes([text("name"), text("status")]),
        row("delete_inbox", "DELETE /inboxes/{inbox_id}", "Removes an inbox. The provider keeps its mail.")
            .needs_confirmation()
            .removing_mailboxes(),
    ]
}

fn deliverability() -> Vec<Operation> {
    vec![
        row(
            "deliverability_stats",
            "GET /deliverability/stats",
            "Counts 30 days of deliveries, bounces and complaints.",
        ),
        list("list_suppressions", "GET /suppressions", "Lists whom the workspace may not mail."),
        row("remove_suppression", "DELETE /suppressions/{email}", "Lets the workspace mail a bounced address again."),
        row("list_blocked_recipients", "GET /blocked-recipients", "Lists who bounced, complained or unsubscribed.")
            .takes([integer("limit", 1, MAX_LIMIT)]),
    ]
}
