//! Telling a table's records by the types of their values.

use statekeep_format::salvage::Fit;

use super::{File, leaf_of, records, shape};

fn fit(columns: &str, rows: &str) -> Fit {
    shape(columns).fit(records(&leaf_of(rows)))
}

#[test]
fn a_table_could_hold_whatever_sqlite_stores_in_it() {
    for declared in ["BIGINT", "varchar(9)", "CLOB", "BLOB", "DOUBLE", "FLOAT", "NUMERIC", ""] {
        let file = File::made_by(&format!(
            "CREATE TABLE t(id INTEGER PRIMARY KEY, a {declared});
             INSERT INTO t(a) VALUES (NULL), (7), (7.5), ('seven'), (x'07')"
        ));
        let shape = shape(&format!("ROWID, {declared}"));
        assert!(records(&file).iter().all(|record| shape.could_hold(record)), "{declared}");
        assert_eq!(shape.fit(records(&file)).possible, 5, "{declared}");
    }
}

#[test]
fn no_table_has_a_number_as_text_or_a_stored_rowid_or_more_values_than_columns() {
    for (columns, row) in [
        ("TEXT", "(7)"),
        ("TEXT", "(7.5)"),
        ("ROWID", "(7)"),
        ("ROWID", "('a')"),
        ("INT", "(7, 7)"),
    ] {
        assert!(!shape(columns).could_hold(records(&leaf_of(row))[0]), "{row} in {columns}");
        assert_eq!(fit(columns, row).impossible, 1, "{row} in {columns}");
    }
}

#[test]
fn values_of_the_declared_types_are_not_odd() {
    let found =
        fit("ROWID, TEXT, BLOB, INT, REAL, REAL, ANY", "(NULL, 'a', x'07', 7, 7, 7.5, 'a')");
    assert_eq!(found, Fit { possible: 1, impossible: 0, oddities: 0, width: 7 });
}

#[test]
fn another_type_is_odder_than_a_null_in_spite_of_a_default() {
    let [plain_null, default_null, text, texts] =
        ["(NULL, 7)", "(7, NULL)", "('a', 7)", "('a', 'a')"]
            .map(|row| fit("INT, INT DEFAULT 0", row).oddities);
    assert!(plain_null == 0 && 0 < default_null && default_null < text && text < texts);
}

#[test]
fn a_required_column_takes_only_its_own_type() {
    for column in ["INT NOT NULL", "DOUBLE NOT NULL"] {
        let found = fit(column, "(7), (NULL), ('a')");
        assert_eq!((found.possible, found.impossible), (1, 2), "{column}");
    }
}

#[test]
fn a_short_record_fits_only_if_the_columns_that_it_lacks_are_optional() {
    let fits = |columns| fit(columns, "(7)").is_plausible();
    assert!(fits("INT, INT") && fits("INT, INT NOT NULL DEFAULT 0"));
    assert!(!fits("INT, INT NOT NULL"));
    assert!(!shape("INT").fit([&[1][..]]).is_plausible(), "a record of no values fits nothing");
}

#[test]
fn fewer_than_a_quarter_of_the_records_may_be_strays() {
    assert!(fit("TEXT", "(7), ('a'), ('b'), ('c'), ('d')").is_plausible());
    assert!(!fit("TEXT", "(7), ('a'), ('b'), ('c')").is_plausible());
}
