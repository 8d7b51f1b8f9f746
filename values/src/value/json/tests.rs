use super::*;
use bigdecimal::BigDecimal;
use fastrand::Rng;
use serde_json::Value as Theirs;

/// Every value is compared. A number is held to `exact` here, since the other parser rounds it to a float.
fn agrees(ours: &Value, theirs: &Theirs) -> bool {
    match (ours, theirs) {
        (Value::JsonNull, Theirs::Null) => true,
        (Value::Boolean(ours), Theirs::Bool(theirs)) => ours == theirs,
        (Value::String(ours), Theirs::String(theirs)) => **ours == *theirs.as_bytes(),
        (Value::Number(ours), Theirs::Number(theirs)) => {
            let (ours, theirs) = (ours.to_f64(), theirs.as_f64().unwrap());
            (ours - theirs).abs() <= theirs.abs() * 1e-15 + f64::MIN_POSITIVE
        }
        (Value::List(ours), Theirs::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| agrees(ours, theirs))
        }
        (Value::Object(ours), Theirs::Object(theirs)) => {
            // The other parser keeps the last of two members of one name.
            let last = |name: &str| ours.iter().rfind(|(key, _)| **key == *name.as_bytes());
            ours.iter().all(|(key, _)| theirs.contains_key(str::from_utf8(key).unwrap()))
                && theirs.iter().all(|(name, theirs)| last(name).is_some_and(|(_, ours)| agrees(ours, theirs)))
        }
        _ => false,
    }
}

#[test]
fn another_parser_takes_the_same_texts_and_gives_the_same_values() {
    let parts = [
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "\"a\"",
        "\"a\":",
        "\"",
        "\\",
        "\\u00e9",
        "\\n",
        "\"\\ud83d\\ude00\"",
        "1",
        "-",
        "0",
        "2.5",
        "3e-2",
        " ",
        "\n",
        "null",
        "true",
        "false",
        "tru",
    ];
    let (mut random, mut valid) = (Rng::with_seed(1), 0);
    for round in 0..60_000 {
        let inner: String = (0..random.u8(..6)).map(|_| parts[random.usize(..parts.len())]).collect();
        let text = [inner.clone(), format!("[{inner}]"), format!("{{\"k\":{inner}}}")][round % 3].clone();
        match (parse(text.as_bytes()), serde_json::from_str::<Theirs>(&text)) {
            (Ok(ours), Ok(theirs)) => {
                assert!(agrees(&ours, &theirs), "{text}");
                valid += 1;
            }
            (ours, theirs) => assert!(ours.is_err() && theirs.is_err(), "{text}"),
        }
    }
    assert!(valid > 5_000, "{valid}");
}

#[test]
fn numbers_keep_every_digit() {
    let mut random = Rng::with_seed(2);
    for _ in 0..3_000 {
        let mut digits = |most| (0..random.usize(1..most)).map(|_| random.digit(10)).collect::<String>();
        let (whole, fraction, power) = (digits(60), digits(60), digits(4));
        let text = match random.u8(..4) {
            0 => format!("9{whole}"),
            1 => format!("-1{whole}.{fraction}"),
            2 => format!("0.{fraction}e{power}"),
            _ => format!("7{whole}E-{power}"),
        };
        let exact = parse(text.as_bytes()).unwrap().to_string();
        assert_eq!(exact.parse::<BigDecimal>(), text.parse::<BigDecimal>(), "{text}");
    }
}

#[test]
fn what_common_writers_give_is_read_beyond_the_standard() {
    let strings: [(&str, &[u8]); 3] =
        [(r#""\ud83d""#, b"\xed\xa0\xbd"), (r#""\ude00\ud83dx""#, b"\xed\xb8\x80\xed\xa0\xbdx"), ("\"a\tb\"", b"a\tb")];
    for (text, bytes) in strings {
        assert_eq!(parse(text.as_bytes()), Ok(Value::string(bytes)));
        assert_eq!(unquote(text.as_bytes()).as_deref(), Ok(bytes));
    }
    let Ok(Value::List(numbers)) = parse(b"[NaN, -Infinity, 1e400]") else { panic!() };
    let float = |value: &Value| if let Value::Number(number) = value { number.to_f64().to_string() } else { panic!() };
    assert_eq!(Vec::from_iter(numbers.iter().map(float)), ["NaN", "-inf", "inf"]);
    assert_eq!(parse("[".repeat(100_000).as_bytes()), Err(Fault::Depth));
}

#[test]
fn fuzz_json_values() {
    let valid =
        [r#"{"a":[1,-2.5e3,{"b":null}],"c\u00e9":"\ud83d\ude00\n"}"#, r#" [true,false,NaN,"x",[[]]] "#, "\"\\\\\""];
    shardiff_fuzz::run(&valid, 20_000, |text| {
        let (parsed, items, fields, string) = (parse(text), elements(text), members(text), unquote(text));
        assert_eq!(matches!(parsed, Ok(Value::List(_))), items.is_ok());
        assert_eq!(matches!(parsed, Ok(Value::Object(_))), fields.is_ok());
        assert_eq!(matches!(parsed, Ok(Value::String(_))), string.is_ok());
        if let (Ok(theirs), false) = (serde_json::from_slice::<Theirs>(text), parsed == Err(Fault::Syntax)) {
            assert!(agrees(&parsed.unwrap(), &theirs));
        }
    });
}
