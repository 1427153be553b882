//! Why something in a log or in pg_stat_statements is not in the folder.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    Rare,
    OtherDatabase,
    OtherUser,
    Failed,
    Copy,
    Ddl,
    Maintenance,
    Cursor,
    SessionCommand,
    TransactionControl,
    Nested,
    HiddenText,
    Unfinished,
    TooLarge,
    Unparsed,
    CutOffValues,
    UnreadableLine,
}

impl Omission {
    pub fn key(self) -> &'static str {
        self.wording()[0]
    }

    /// "12 statements that failed".
    pub fn counted(self, count: u64) -> String {
        let [_, noun, reason] = self.wording();
        format!("{} {noun}{} {reason}", crate::words::whole(count as f64), if count == 1 { "" } else { "s" })
    }

    /// Its key in JSON, what is counted, and why.
    fn wording(self) -> [&'static str; 3] {
        match self {
            Omission::Rare => ["rare", "statement", "in the rarest queries; --top takes more of them"],
            Omission::OtherDatabase => ["other_database", "statement", "in other databases; see --database"],
            Omission::OtherUser => ["other_user", "statement", "of other users"],
            Omission::Failed => ["failed", "statement", "that failed"],
            Omission::Copy => ["copy", "COPY command", "whose data is not recorded"],
            Omission::Ddl => ["ddl", "DDL statement", "that cannot run over and over"],
            Omission::Maintenance => {
                ["maintenance", "command", "such as VACUUM, EXPLAIN and DO; time those with --job"]
            }
            Omission::Cursor => ["cursor", "command", "on cursors"],
            Omission::SessionCommand => ["session_command", "command", "such as SET, SHOW and LISTEN"],
            Omission::TransactionControl => [
                "transaction_control",
                "command",
                "such as BEGIN and COMMIT, since their order is not recorded",
            ],
            Omission::Nested => ["nested", "statement", "inside functions, whose callers run them"],
            Omission::HiddenText => {
                ["hidden_text", "statement", "whose text was not shown; reading it takes pg_read_all_stats"]
            }
            Omission::Unfinished => {
                ["unfinished", "statement", "in transactions whose end is not in the log"]
            }
            Omission::TooLarge => [
                "too_large",
                "statement",
                "of over 256 kB, or in transactions of that size or of over 500 statements",
            ],
            Omission::Unparsed => {
                ["unparsed", "statement", "that PostgreSQL's parser refuses, as when a line is cut off"]
            }
            Omission::CutOffValues => [
                "cut_off_parameters",
                "set",
                "of parameters, cut off or missing; the calls still count. Set log_parameter_max_length = -1",
            ],
            Omission::UnreadableLine => [
                "unreadable_lines",
                "line",
                "cut off, damaged or written by another program; for text that is not UTF-8, see --encoding",
            ],
        }
    }
}
