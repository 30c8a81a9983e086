//! Saved plans that are refused, and those that are compared as JSON alone.

use planparity::plan::{self, ReadError, stored};
use planparity::source::{Error, Refusal, SavedPlan};

use super::{DB, Folder, Planned, app, compare};
use crate::key;

fn planned() -> Planned {
    Folder::with(&format!("{DB}{}", app("local.host"))).plan(&[])
}

fn refusal(planned: &Planned) -> Refusal {
    match planned.try_read() {
        Err(Error::Saved(refusal)) => refusal,
        other => panic!("{:?}", other.err()),
    }
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for at in memchr::memmem::find_iter(&bytes, old).collect::<Vec<_>>() {
        bytes[at..at + new.len()].copy_from_slice(new);
    }
    bytes
}

#[test]
fn what_is_not_this_saved_plan_is_refused() {
    let good = planned();
    let with_saved = |saved: &[u8]| Planned { saved: saved.to_vec(), ..good.clone() };
    assert_eq!(refusal(&with_saved(&good.json)), Refusal::NotAPlan);
    assert_eq!(refusal(&with_saved(&good.saved[..good.saved.len() / 2])), Refusal::Damaged);
    assert_eq!(refusal(&with_saved(&replaced(&good.saved, b"tfplan", b"tfplam"))), Refusal::NotAPlan);
    let twice = good.with_member("tfconfig/m-/mbin.tf", "").saved;
    assert_eq!(refusal(&with_saved(&replaced(&twice, b"mbin.tf", b"main.tf"))), Refusal::RepeatedMember);
    assert_eq!(refusal(&good.with_code(vec![b' '; 65 << 20])), Refusal::TooMuchSource);
    assert_eq!(refusal(&good.with_member("tfplan", vec![0; 17 << 20])), Refusal::LargerThanJson);
    let later = Planned { json: replaced(&good.json, b"\"timestamp\":\"2", b"\"timestamp\":\"3"), ..good.clone() };
    assert_eq!(refusal(&later), Refusal::AnotherPlan);
    let respelled = String::from_utf8(good.json.clone()).unwrap().replace("Z\"", "+00:00\"");
    assert!(respelled.contains("+00:00") && Planned { json: respelled.into(), ..good }.try_read().is_ok());
}

#[test]
fn no_damaged_byte_is_misread() {
    let good = planned();
    let approved = good.read();
    for at in 0..good.saved.len() {
        let mut damaged = good.clone();
        damaged.saved[at] ^= 0x55;
        // The byte may be one that means nothing, such as a time.
        if let Ok(current) = damaged.try_read() {
            let report = compare(&approved, &current);
            assert!(report.allowed || report.differences[0].address == "state", "{at}: {report}");
        }
    }
}

#[test]
fn code_that_cannot_be_followed_is_compared_as_json_alone_and_the_report_says_so() {
    let good = planned();
    let chain: String = (0..30_000).map(|n| format!("l{n} = local.l{}\n", n + 1)).collect();
    let nested = format!("{}1{}", "[".repeat(10_000), "]".repeat(10_000));
    let loops = format!("{}1{}", "[for x in local.ten : ".repeat(12), "]".repeat(12));
    let with_input = |input: &str, locals: &str| good.with_code(format!("{DB}{}locals {{\n{locals}\n}}", app(input)));
    for (current, why) in [
        (good.with_member("tfplan", [8, 4]), "a format that this version doesn't know"),
        (good.with_code("\n\nresource {{ hunter2"), "main.tf can't be parsed at line 3"),
        (with_input(&nested, ""), "main.tf can't be parsed at line 4"),
        (with_input("local.a", "a = local.b\nb = local.a"), "main.tf has something at line 8"),
        (with_input("local.l0", &chain), "too large or too deeply nested"),
        (with_input(&loops, "ten = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"), "too large or too deeply nested"),
        (good.with_code("variable \"v\" { ephemeral = !false }"), "main.tf has something at line 1"),
        (with_input(&format!("{{ {} }}", "a = 1,".repeat(20_000)), ""), "main.tf can't be parsed"),
        (with_input(&format!("[{}]", "1,".repeat(600_000)), ""), "too large or too deeply nested"),
        (good.with_code(DB), "its code has no terraform_data.app"),
    ] {
        let report = compare(&good.read(), &current.read());
        assert!(report.allowed && report.blind_spots.iter().any(|spot| spot.kind == "unreadable"), "{report}");
        let text = report.to_string();
        assert!(text.contains("Compared as JSON alone.") && text.contains(why) && !text.contains("hunter2"), "{text}");
    }
}

#[test]
fn code_that_doubles_at_each_step_is_followed_once() {
    let good = planned();
    let version = |first: &str| {
        let doubling = (0..200).map(|n| format!("l{} = \"${{local.l{n}}}${{local.l{n}}}\"\n", n + 1));
        let locals = format!("l0 = \"{first}${{local.host}}\"\n{}", doubling.collect::<String>());
        good.with_code(format!("{DB}{}locals {{\n{locals}}}", app("local.l200"))).read()
    };
    assert_eq!(compare(&version("a"), &version("a")).json_alone, None);
    assert!(!compare(&version("a"), &version("b")).allowed);
}

#[test]
fn an_encrypted_plan_is_compared_as_json_alone() {
    let encryption = "terraform {\n encryption {\n key_provider \"pbkdf2\" \"k\" { passphrase = \"sixteen characters\" }\n \
        method \"aes_gcm\" \"m\" { keys = key_provider.pbkdf2.k }\n plan { method = method.aes_gcm.m }\n }\n}\n";
    let encrypted = Folder::with(&format!("{encryption}{DB}{}", app("local.host"))).read(&[]);
    let report = compare(&planned().read(), &encrypted);
    assert!(report.allowed && report.json_alone.unwrap().contains("encrypted"));
}

#[test]
fn a_file_as_people_save_it_reads_as_a_clean_one() {
    let good = planned();
    let code = format!("{DB}{}", app("{ for k in [1] : k =>\n \"a${local.host}\" }"));
    let clean = good.with_code(code.clone()).read();
    for saved in [
        code.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{code}").into_bytes(),
        [b"# caf\xe9\n", code.trim_end().as_bytes()].concat(),
    ] {
        let report = compare(&clean, &good.with_code(saved).read());
        assert!(report.allowed && report.json_alone.is_none(), "{report}");
    }
}

#[test]
fn what_a_client_sends_is_checked_before_it_is_used() {
    let good = planned();
    let outline = plan::outline(good.json.clone().into()).unwrap();
    let saved = SavedPlan::open(&good.saved, good.json.len()).unwrap().follow(&outline, None).unwrap().saved;
    let sent = stored::encode_source(&saved);
    let approved = good.read();
    let mut refused = 0;
    for (at, byte) in (0..sent.len()).flat_map(|at| [(at, 0), (at, 9)]) {
        let mut damaged = sent.clone();
        damaged[at] = byte;
        let Ok(saved) = stored::decode_source(&damaged) else { continue };
        match plan::read_with(good.json.clone().into(), Some(saved), &key()) {
            Ok(current) => _ = compare(&approved, &current),
            Err(error) => refused += usize::from(error == ReadError::OtherSource),
        }
    }
    assert!(refused > 0);
}
