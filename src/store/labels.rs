//! Labels and filing rules. Mail that has a label with `skip_inbox` is left out of the inbox listing.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Db, Key, Mailbox, Tx, column::Json};
use crate::mail::{Address, Label, Summary};

/// A message matches if every field that is set does. A text matches as a substring, in upper or lower case.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RuleTest {
    pub email: Option<Address>,
    pub from: Option<String>,
    pub to: Option<String>,
    pub subject: Option<String>,
}

impl RuleTest {
    fn holds(&self, mailbox: &Address, summary: &Summary, subject: &str) -> bool {
        let has = |text: &str, part: &String| text.to_lowercase().contains(&part.to_lowercase());
        self.email.as_ref().is_none_or(|email| email == mailbox)
            && self.from.as_ref().is_none_or(|part| summary.header_from.iter().any(|from| has(from, part)))
            && self.to.as_ref().is_none_or(|part| summary.recipients().any(|recipient| has(recipient, part)))
            && self.subject.as_ref().is_none_or(|part| has(subject, part))
    }
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct LabelRule {
    pub rule_id: u32,
    pub label: Label,
    #[serde(flatten)]
    pub test: RuleTest,
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct LabelSummary {
    pub name: String,
    pub skip_inbox: bool,
    pub messages: u32,
}

impl Db {
    /// The labels that are set up or in use, in one mailbox or in all.
    pub fn labels(&self, mailbox: Option<&Mailbox>) -> Result<Vec<LabelSummary>> {
        let sql = "SELECT name, max(skip_inbox) AS skip_inbox, sum(messages) AS messages FROM (
                       SELECT name, skip_inbox, 0 AS messages FROM label_setting
                       UNION ALL
                       SELECT name, 0, count(*) FROM label
                       WHERE ?1 IS NULL OR (SELECT mailbox FROM message WHERE key = label.message) = ?1 GROUP BY name
                   ) GROUP BY name";
        self.all(sql, [mailbox.map(|mailbox| mailbox.id)], |row| {
            Ok(LabelSummary {
                name: row.get("name")?,
                skip_inbox: row.get("skip_inbox")?,
                messages: row.get("messages")?,
            })
        })
    }

    pub fn label_rules(&self) -> Result<Vec<LabelRule>> {
        self.all("SELECT id, label, test FROM label_rule", [], |row| {
            Ok(LabelRule { rule_id: row.get("id")?, label: row.get("label")?, test: row.json("test")? })
        })
    }
}

impl Tx {
    pub(super) fn add_labels(&self, key: Key, names: impl IntoIterator<Item: AsRef<str>>, local: bool) -> Result<()> {
        let sql = "INSERT INTO label VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET local = 0 WHERE local > excluded.local";
        names.into_iter().try_for_each(|name| self.run(sql, (key, name.as_ref(), local)).map(drop))
    }

    pub(super) fn remove_label(&self, key: Key, name: &str) -> Result<()> {
        self.run("DELETE FROM label WHERE message = ? AND name = ?", (key, name)).map(drop)
    }

    /// Replaces a message's labels with the provider's list. Local labels stay.
    pub(super) fn adopt_labels(&self, key: Key, names: &[String]) -> Result<()> {
        for known in self.values::<String>("SELECT name FROM label WHERE message = ? AND NOT local", [key])? {
            if !names.contains(&known) {
                self.remove_label(key, &known)?;
            }
        }
        self.add_labels(key, names, false)
    }

    /// Applies the rules to a new message, and gives it the labels of the mail before it in its thread.
    pub(super) fn apply_labels(
        &self,
        mailbox: &Mailbox,
        key: Key,
        thread: Key,
        summary: &Summary,
        subject: &str,
    ) -> Result<()> {
        let rules = self.label_rules()?;
        let matching = rules.iter().filter(|rule| rule.test.holds(&mailbox.address, summary, subject));
        self.add_labels(key, matching.map(|rule| rule.label.as_str()), true)?;
        if thread != key && self.exists("SELECT 1 FROM label", [])? {
            let sql = "SELECT DISTINCT name FROM message CROSS JOIN label ON label.message = key
                       WHERE thread = ? AND key < ? AND name NOT GLOB ? || '*'";
            self.add_labels(key, self.values::<String>(sql, (thread, key, Label::RESERVED))?, true)?;
        }
        Ok(())
    }

    /// Sets a label up; `skip_inbox` stays as it is unless given.
    pub fn set_label(&self, name: &Label, skip_inbox: Option<bool>) -> Result<()> {
        let sql = "INSERT INTO label_setting VALUES (?1, ifnull(?2, 0))
                   ON CONFLICT DO UPDATE SET skip_inbox = ifnull(?2, skip_inbox)";
        self.run(sql, (name, skip_inbox)).map(drop)
    }

    /// Removes a label's setting, its rules and its local uses. Returns the messages that have it at the provider too.
    pub fn delete_label(&self, name: &Label) -> Result<Vec<Key>> {
        self.run("DELETE FROM label_setting WHERE name = ?", [name])?;
        self.run("DELETE FROM label_rule WHERE label = ?", [name])?;
        self.run("DELETE FROM label WHERE name = ? AND local", [name])?;
        self.values("SELECT message FROM label WHERE name = ?", [name])
    }

    pub fn add_label_rule(&self, label: Label, test: RuleTest) -> Result<LabelRule> {
        self.run("INSERT INTO label_rule (label, test) VALUES (?, ?)", (&label, Json(&test)))?;
        Ok(LabelRule { rule_id: self.connection.last_insert_rowid().try_into()?, label, test })
    }

    pub fn delete_label_rule(&self, id: u32) -> Result<()> {
        self.run("DELETE FROM label_rule WHERE id = ?", [id]).map(drop)
    }

    /// Applies a rule to the next batch of stored mail. Returns how many matched, and the last key of the batch.
    pub fn apply_label_rule(&self, rule: &LabelRule, after: Key) -> Result<(u32, Option<Key>)> {
        let keys = self.values("SELECT key FROM message WHERE key > ? ORDER BY key LIMIT 2000", [after])?;
        let (last, mut matched) = (keys.last().copied(), 0);
        for message in self.messages(keys)? {
            if rule.test.holds(&message.address, &message.summary, &message.summary.subject) {
                self.add_labels(message.key, [rule.label.as_str()], true)?;
                matched += 1;
            }
        }
        Ok((matched, last))
    }
}
