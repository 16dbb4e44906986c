//! The `labels` toolset: labels that keep mail out of the inbox, and rules that file mail as it arrives.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::filing::Deleted;
use crate::{
    mail::{Address, Change, Label},
    store::{Db, Key, LabelRule, LabelSummary, RuleTest},
    tools::{Call, Effect, Nothing, Tool, ToolError, Toolset},
};

const MAX_RULES: usize = 500;

pub(super) fn tools() -> Vec<Tool> {
    let tools = [
        Tool::new("list_labels", Effect::Read, list, "List the labels, with their counts, and the filing rules.")
            .returning::<Labels>(),
        Tool::new(
            "create_label",
            Effect::Change,
            create,
            "Set a label up, or change it. With `skip_inbox`, its mail is listed only by label or search.",
        )
        .returning::<Create>()
        .idempotent(),
        Tool::new(
            "delete_label",
            Effect::Change,
            delete,
            "Remove a label from all mail, with its rules. The mail stays.",
        )
        .returning::<Deleted>()
        .destructive(),
        Tool::new(
            "create_label_rule",
            Effect::Change,
            create_rule,
            "Label mail as it arrives, when every condition that is given holds. Texts match as parts, in any case.",
        )
        .returning::<Created>(),
        Tool::new("delete_label_rule", Effect::Change, delete_rule, "Remove a rule. Mail keeps its labels.")
            .returning::<Deleted>()
            .destructive(),
    ];
    tools.map(|tool| tool.in_set(Toolset::Labels)).into()
}

impl Call {
    fn visible_rules(&self, db: &Db) -> Result<Vec<LabelRule>> {
        let is_visible = |rule: &LabelRule| self.grant.mailbox.is_none() || rule.test.email == self.grant.mailbox;
        Ok(db.label_rules()?.into_iter().filter(is_visible).collect())
    }

    /// A label's settings apply to every mailbox, so a grant for one mailbox may not change them.
    fn check_reaches_all(&self) -> Result<()> {
        if self.grant.mailbox.is_some() {
            let error = ToolError::new("forbidden", "this would change other mailboxes too");
            bail!(error.remedy("Connect without --mailbox."));
        }
        Ok(())
    }
}

#[derive(Serialize, JsonSchema)]
struct Labels {
    labels: Vec<LabelSummary>,
    rules: Vec<LabelRule>,
}

async fn list(call: Call, _: Nothing) -> Result<Labels> {
    let (scope, store) = (call.scope(None)?, call.store.clone());
    let read = store.read(move |db| {
        let only = call.grant.mailbox.as_ref().map(|_| scope.one(db)).transpose()?;
        let (mut labels, rules) = (db.labels(only.as_ref())?, call.visible_rules(db)?);
        labels.retain(|l| only.is_none() || l.messages > 0 || rules.iter().any(|rule| rule.label.as_str() == l.name));
        Ok(Labels { labels, rules })
    });
    read.await
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Create {
    name: Label,
    #[serde(default)]
    skip_inbox: bool,
}

async fn create(call: Call, input: Create) -> Result<Create> {
    call.check_reaches_all()?;
    call.store.write(move |tx| tx.set_label(&input.name, Some(input.skip_inbox)).map(|()| input)).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Delete {
    name: Label,
}

async fn delete(call: Call, Delete { name }: Delete) -> Result<Deleted> {
    call.check_reaches_all()?;
    let store = call.store.clone();
    let write = store.write(move |tx| {
        if !tx.labels(None)?.iter().any(|label| label.name == name.as_str()) {
            bail!(ToolError::not_found("label", name.as_str()));
        }
        let removal = Change::Labels { add: vec![], remove: vec![name.clone()] };
        tx.delete_label(&name)?.into_iter().try_for_each(|key| call.change(tx, &tx.message(key)?, &removal))?;
        Ok(Deleted { deleted: true, cancelled: None, id: name.as_str().to_owned() })
    });
    write.await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CreateRule {
    label: Label,
    /// The mailbox.
    email: Option<Address>,
    from: Option<String>,
    to: Option<String>,
    subject: Option<String>,
    /// Keep mail with this label out of the inbox.
    skip_inbox: Option<bool>,
    /// Also label the mail that is already here.
    #[serde(default)]
    apply_to_existing: bool,
}

#[derive(Serialize, JsonSchema)]
struct Created {
    #[serde(flatten)]
    rule: LabelRule,
    applied_to: u32,
}

async fn create_rule(call: Call, input: CreateRule) -> Result<Created> {
    let CreateRule { label, email, from, to, subject, skip_inbox, apply_to_existing } = input;
    let scope = call.scope(email.clone())?;
    let filled = |text: Option<String>| text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
    let email = email.or_else(|| call.grant.mailbox.clone());
    let test = RuleTest { email, from: filled(from), to: filled(to), subject: filled(subject) };
    if test == RuleTest::default() {
        bail!(ToolError::invalid("a rule needs at least one of `email`, `from`, `to` and `subject`"));
    }
    if skip_inbox.is_some() {
        call.check_reaches_all()?;
    }
    let add = call.store.write(move |tx| {
        scope.mailboxes(tx)?;
        if tx.label_rules()?.len() >= MAX_RULES {
            bail!(ToolError::invalid(format!("there are {MAX_RULES} rules already, which is the limit")));
        }
        tx.set_label(&label, skip_inbox)?;
        tx.add_label_rule(label, test)
    });
    let rule = add.await?;

    // In batches, so that arriving mail never waits long for the writer.
    let (mut applied_to, mut next) = (0, apply_to_existing.then_some(Key(-1)));
    while let Some(after) = next {
        let rule = rule.clone();
        let (matched, last) = call.store.write(move |tx| tx.apply_label_rule(&rule, after)).await?;
        (applied_to, next) = (applied_to + matched, last);
    }
    Ok(Created { rule, applied_to })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DeleteRule {
    rule_id: u32,
}

async fn delete_rule(call: Call, DeleteRule { rule_id }: DeleteRule) -> Result<Deleted> {
    let store = call.store.clone();
    let write = store.write(move |tx| {
        if !call.visible_rules(tx)?.iter().any(|rule| rule.rule_id == rule_id) {
            bail!(ToolError::not_found("rule", &rule_id.to_string()));
        }
        tx.delete_label_rule(rule_id).map(|()| Deleted { deleted: true, cancelled: None, id: rule_id.to_string() })
    });
    write.await
}
