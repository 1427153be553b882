use super::ParameterKind::{Date, Decimal, MayHoldDates, NoText, Text, Whole};
use super::*;

/// The rows, or the line and message. The query compares its parameters with the columns `compared`.
fn read_for(text: &str, kinds: &ParameterKinds, compared: &[&str]) -> String {
    let compared = Vec::from_iter((0..kinds.len()).map(|index| compared.get(index).map(|it| it.to_string())));
    match checksum(text, &compared).and_then(|_| values(text, &compared, kinds, text.len())) {
        Ok((rows, _)) => {
            let show = |value: Option<&[u8]>| {
                value.map_or("∅".into(), |it| String::from_utf8_lossy(it).into_owned())
            };
            let row = |row| Vec::from_iter(rows.get(row, kinds.len()).map(show)).join("|");
            Vec::from_iter((0..rows.count()).map(row)).join(" / ")
        }
        Err(Mistake { line, message }) => format!("{line}: {message}"),
    }
}

fn read(text: &str, kinds: &[ParameterKind]) -> String {
    read_for(text, &Vec::from_iter(kinds.iter().map(|kind| vec![*kind])), &[])
}

#[test]
fn the_ways_of_saving_give_the_same_values() {
    for text in [
        "id,town\n1,\"Köln, Süd\"\n2,\n",
        "ID,Town,\r\n\r\n\"1\", \"Köln, Süd\" ,\r\n 2 ,,\r\n,,\r\n\"\",\"\"\r\n",
        "1,\"Köln, Süd\"\r2,",
        "$2,note,$1\n\"Köln, Süd\",x,1\n,y,2\n(2 rows)\n",
        "Town,ID,Remark\n\"Köln, Süd\",1,x\n,2,y\n",
        "id;town\n1;Köln, Süd\n2;\n",
        "id\ttown\n1\tKöln, Süd\n2\t\n",
        "sep=:\nid:town\n1:Köln, Süd\n2:\n",
        "Customers, 2026;;\n;;\n;id;town\n;1;Köln, Süd\n;2;\n",
        "# Exported: today\nCustomers\nid,town\n1,\"Köln, Süd\"\n2,\n",
        "Exported,2026-01-01\n\nid,town\n1,\"Köln, Süd\"\n2,\n",
        ",id,town\n0,1.0,\"Köln, Süd\"\n1,2.0,\n",
        "\"id\",\"town\"\n1,\"Köln, Süd\"\n2,NULL\n",
        " id |   town\n----+-----------\n  1 | Köln, Süd\n  2 |\n(2 rows)\n\n",
        "```\n| id | town |\n|---|---|\n| 1 | Köln, Süd |\n| 2 | |\n```\n",
    ] {
        let kinds = vec![vec![Whole], vec![Text]];
        assert_eq!(read_for(text, &kinds, &["id", "town"]), "1|Köln, Süd / 2|∅", "{text:?}");
    }
}

#[test]
fn a_column_is_read_by_its_type_and_all_its_values() {
    for (kind, text, expected) in [
        (Date, "03.02.2026\n25.02.2026 14:30", "2026-02-03 / 2026-02-25 14:30"),
        (Date, "2/3/2026 2:30 PM\n2/25/2026", "2026-02-03 2:30 PM / 2026-02-25"),
        (
            Date,
            "2026/2/3\n3 Feb 2026\ntoday\n1.1.2026\n\"\"\n\\N",
            "2026-02-03 / 3 Feb 2026 / today / 2026-01-01 / ∅",
        ),
        (Decimal, "n\n1,234\n12,5", "1.234 / 12.5"),
        (Decimal, "n\n1.234\n1.234,5\n1 234,5\n-,5", "1234 / 1234.5 / 1234.5 / -.5"),
        (Decimal, "1.234\n+2\n1.2E+01\nNaN", "1.234 / +2 / 1.2E+01 / NaN"),
        (
            Decimal,
            "\"1,234\"\n(0.25)\n5-\n−1\n$-2\n１２\n\"1,23,456.5\"",
            "1234 / -0.25 / -5 / -1 / -2 / 12 / 123456.5",
        ),
        (Whole, "n\n2,000\n1,234\n12.0\n1.234E+03\n1e+05\n-0.0", "2000 / 1234 / 12 / 1234 / 100000 / -0"),
        (Whole, "n;\n2.000;\n1.234;", "2000 / 1234"),
        (Text, "code\n1.10.12\n25.02.2026\n\"1,234\"\n1.2E+01", "1.10.12 / 25.02.2026 / 1,234 / 1.2E+01"),
        (Text, "t\n\"\"\n\" a \"\n\"NULL\"\n5\" disk\n\"a\"\"\r\nb\"", " /  a  / NULL / 5\" disk / a\"\r\nb"),
        (Text, " name\n-------\n \"Al\", jr\n(1 row)\n", "\"Al\", jr"),
        (NoText, "ok\nTRUE\nNULL", "TRUE / ∅"),
        (Whole, "Our customers\n\nid\n1\n2", "1 / 2"),
    ] {
        assert_eq!(read(text, &[kind]), expected, "{text:?}");
    }
}

#[test]
fn what_is_ambiguous_or_wrong_is_refused_with_its_line_and_cause() {
    for (kinds, text, expected) in [
        (&[Date][..], "d\n01.01.2026\n03.02.2026", "3: for $1, the day or the month could come first"),
        (&[Date], "25/2/2026\n2/25/2026", "2: for $1, this line is written with the month first, and line 1"),
        (&[Date], "25.02.26", "1: for $1, the date has no year of four digits"),
        (&[Date], "46078", "1: for $1, the date is a spreadsheet's count of days"),
        (&[Date], "2026-02-30", "1: for $1, the value is no date"),
        (&[MayHoldDates], "{03.02.2026}", "1: for $1, the day or the month could come first"),
        (&[Decimal], "n\n1,234", "2: for $1, the point or comma could mark"),
        (&[Decimal, Text], "n;t\n1.234;a", "2: for $1, the point or comma could mark"),
        (&[Whole], "n\n1.234", "2: for $1, the point or comma could mark"),
        (&[Whole], "n\n1.5", "2: for $1, the value is no whole number"),
        (&[Whole], "n\n1.23E+06", "2: for $1, a spreadsheet has rounded"),
        (&[Decimal], "n\n1\n12%", "3: for $1, the value is no number"),
        (&[Text], "t\na\nNULL", "3: for $1, NULL or \\N could be"),
        (&[Text], "Our customers\n\nname\nAl\nBo", "1: this could be a title"),
        (&[Text], "id;town\n1;a", "1: this line has 2 columns, and the query has 1 parameter"),
        (&[Text, Text], "id,town\n\n\n1,a,b", "4: this line has 3 columns"),
        (&[Text, Text], "id,town\n1", "2: this line has 1 column"),
        (&[Text, Text], "1,5;a", "1: either commas or semicolons"),
        (&[Text, Text], "id;town\n1,23457E+17;a", "2: a spreadsheet has rounded"),
        (&[Text, Text], "id,town\n1,\"a\n2,b", "2: a quote"),
        (&[Text, Whole], "town,n\na,1\nTotal,1", "3: the last line seems to hold totals"),
        (&[Text, Text], "id,town\n", "1: the file holds no values"),
        (&[Text], "", "1: the file holds no values"),
    ] {
        assert!(read(text, kinds).starts_with(expected), "{text:?}: {}", read(text, kinds));
    }
    let crossed = read_for("since,id\n1,2", &vec![vec![Whole]; 2], &["id", "made"]);
    assert!(crossed.starts_with("1: by their names and by their order"), "{crossed}");
    let disputed = read_for("2026-02-03\n25.02.2026", &vec![vec![Text, Date]], &[]);
    assert!(disputed.starts_with("2: for $1, its type differs"), "{disputed}");
}

#[test]
fn a_sample_is_even_and_goes_by_the_rows_that_it_leaves_out() {
    let text = "03.02.2026\n".repeat(500) + &"04.02.2026\n".repeat(500) + "25.02.2026";
    let (rows, _) = values(&text, &[None], &vec![vec![Date]], text.len() / 10).ok().unwrap();
    let count = |date: &[u8]| (0..rows.count()).filter(|row| rows.get(*row, 1).eq([Some(date)])).count();
    assert!([b"2026-02-03", b"2026-02-04"].iter().all(|date| (25..80).contains(&count(*date))));
}

proptest::proptest! {
    #[test]
    fn no_file_panics(text in "([-,;|\t\"\r\n .()é0-9E+$a]|sep=|---|```|2026|NULL){0,30}", kind in 0..4usize) {
        let kind = [Date, Decimal, Whole, Text][kind];
        read(&text, &[kind]);
        read(&text, &[kind, Text]);
    }

    #[test]
    fn quoted_text_is_never_changed(values in proptest::collection::vec("[-,;|\t\"\r\n .()é0-9a]{0,12}", 1..5)) {
        let lines = values.iter().map(|value| format!("1,\"{}\"\n", value.replace('"', "\"\"")));
        let expected = Vec::from_iter(values.iter().map(|value| format!("1|{value}"))).join(" / ");
        assert_eq!(read(&format!("id,t\n{}", String::from_iter(lines)), &[Whole, Text]), expected);
    }
}
