//! What each part of the language lets differ, and what it doesn't.

use planparity::policy::PolicyFile;
use planparity::rules::Rules;

use super::{DB, Folder, app, assert_allowed, assert_denied, compare_under, edit};

/// The value stands beside an unknown in one string, so the JSON shows nothing of it.
fn hidden(value: &str) -> String {
    app(&format!("jsonencode([local.host, {value}])"))
}

fn with_module(arguments: &str, module: &str) -> String {
    format!(
        "module \"m\" {{\n  source = \"./m\"\n  host = local.host\n  {arguments}\n}}\n--- m/main.tf\nvariable \"host\" {{}}\n{module}"
    )
}

#[test]
fn code_that_the_parser_refuses_or_misreads_is_read_as_the_tools_read_it() {
    for value in [
        "{ for k in [\"a\"] : k => local.host == \"\" ? 1 : # or else\n «2|3» }",
        "[for k in true\n ? [«1|2»]\n : [] : k]",
        "{ a = 1, a = «2|3», b = 1, b = 1, b = 1 }",
        "«0.10000000000000000001|0.1»",
        "«18446744073709551617|18446744073709551616»",
        "<<EOT\nEOT /*\n«a|b»\nEOT\n# */\n",
        "<<-EOT\n    a\n  «|  »b\n  EOT\n",
        "<<-EOT\n  a«|\r»\n  EOT\n",
        "\"a «${local.host}|${~local.host}»\"",
        "\"%{ for k in [1] }«a|b»%{ endfor }\"",
        "\"e\u{301}\" == \"é\" ? «1|2» : 0",
    ] {
        assert_denied(&hidden(value));
    }
    for value in [
        "{ a = «1|2», a = 3 }",
        "«1000|1e3»",
        "<<«-|»EOT\n«    |»a\n  \n«    |»  ${local.host}\nEOT\n",
        "«\"a\\nb\\n\"|<<EOT\na\nb\nEOT\n»",
        "\"«e\u{301}|é»\"",
        "{ a = «1|2»\n for = 1 }.for",
    ] {
        assert_allowed(&hidden(value));
    }
}

#[test]
fn only_the_part_that_is_read_counts() {
    for value in [
        "merge({ a = 1, b = X }, { c = X }).a",
        "merge({ a = X }, { a = 1 }).a",
        "merge(tomap({ c = 1 }), { a = 1, b = X }).a",
        "lookup({ a = 1, b = X }, \"a\", X)",
        "try({ b = X }.a, 1, X)",
        "element([X, 1], 3)",
        "one([{ a = 1, b = X }]).a",
        "coalesce(null, \"\", \"1\", \"X\")",
        "compact([\"\", \"1\", \"X\"])[0]",
        "[for s in [{ a = 1, b = X }] : s.a]",
        "[for s in [1, X] : s if s == 1]",
        "[{ a = 1, b = X }][*].a",
        "{ for k, v in { a = 1, b = X } : k => v }.a",
        "(local.host == \"\" ? { a = 1, b = X } : { a = 2, b = X }).a",
        "{ db = { a = 1, b = X } }[local.host].a",
        "terraform_data.db.input == \"db\" ? 1 : X",
        "{ db = 1, other = X }[terraform_data.db.input]",
        "[for k, v in { db = 1, other = X } : v if k == terraform_data.db.input]",
    ] {
        assert_allowed(&hidden(&value.replace('X', "«7|8»")));
        assert_denied(&hidden(&value.replace('X', "7").replace('1', "«1|5»")));
    }
}

#[test]
fn what_may_select_a_value_counts() {
    for value in [
        "merge({ a = 1 }, tomap({ a = «2|3» })).a",
        "merge({ a = «1|2» }, { for k in [\"a\"] : k => 3 if local.host == \"\" }).a",
        "lookup({ for k in [\"a\"] : k => 3 if local.host == \"\" }, \"a\", «1|2»)",
        "try(jsondecode(local.host), «1|2»)",
        "[for s in [«1|3», 2] : s if local.host == \"\"][0]",
        "[for k, v in (true ? [«\"a\"|\"b\"»] : toset([\"c\"])) : k]",
        "[for a in split(\",\", local.host) : [for b in split(\",\", local.host) : «a|b»]]",
        "{ for s in split(\",\", local.host) : s => s«...|» }",
        "«[{ a = [1, 2] }][*].a[0]|[{ a = [1, 2] }].*.a[0]»",
        "«max([1, 2]...)|max([1, 3]...)»",
        "1 «-|+» 2",
        "«(1 + 2) * 3|1 + 2 * 3»",
    ] {
        assert_denied(&hidden(value));
    }
}

#[test]
fn a_variables_type_is_part_of_its_value() {
    let typed = |argument: &str, declaration: &str, value: &str| {
        let module =
            format!("variable \"v\" {{\n{declaration}\n}}\n{}", app(&format!("jsonencode([var.host, {value}])")));
        with_module(&format!("v = {argument}"), &module)
    };
    assert_denied(&typed("{}", "type = object({ a = optional(number, «1|2») })", "var.v.a"));
    assert_denied(&typed("{ a = null }", "type = object({ a = optional(number, «1|2») })", "var.v.a"));
    assert_denied(&typed("jsondecode(\"{}\")", "type = object({ a = optional(number, «1|2») })", "var.v"));
    assert_denied(&typed("null", "nullable = false\ndefault = «1|2»", "var.v"));
    assert_denied(&typed("[«\"a\"|\"b\"»]", "type = set(string)", "[for k, v in var.v : k]"));
    assert_denied(&typed("1", "type = «number|string»", "var.v"));
    assert_allowed(&typed("{ a = 3 }", "type = object({ a = optional(number, «1|2») })", "var.v"));
    assert_allowed(&typed("{ a = 3, extra = «1|2» }", "type = object({ a = number })", "var.v"));
    assert_allowed(&typed("3", "default = «1|2»", "var.v"));
}

#[test]
fn instances_of_a_module_are_followed_one_by_one() {
    let module = "variable \"v\" {}\noutput \"v\" { value = \"${var.host}${var.v}\" }";
    let called = |for_each: &str, read: &str| {
        app(read) + &with_module(&format!("for_each = {for_each}\nv = each.value"), module)
    };
    assert_allowed(&called("{ a = 1, b = «1|2» }", "module.m[\"a\"].v"));
    assert_denied(&called("{ a = «1|2», b = 1 }", "module.m[\"a\"].v"));
    assert_denied(&called("tomap({ a = «1|2» })", "join(\"\", [for m in module.m : m.v])"));
    assert_denied(&called("{ a = 1, b = 2 }", "module.m[lower(«\"A\"|\"B\"»)].v"));
    assert_denied(&called("{ a = «1|2» }", "jsonencode(module.m)"));
}

#[test]
fn the_last_override_wins() {
    let files = format!(
        "{}locals {{ v = A }}\n--- a_override.tf\nlocals {{ v = B }}\n--- override.tf\nlocals {{ v = C }}",
        hidden("local.v")
    );
    assert_allowed(&files.replace(['A', 'B'], "«1|2»").replace('C', "3"));
    assert_denied(&files.replace(['A', 'B'], "1").replace('C', "«3|4»"));
}

#[test]
fn a_report_names_the_line_that_changed_and_shows_no_code() {
    let report = assert_denied(&format!(
        "locals {{\n  script = <<EOT\nfirst\n«hunter1|hunter2»\n${{local.host}}\nEOT\n}}\n{}",
        app("local.script")
    ));
    let difference = &report.differences[0];
    assert_eq!((difference.file.as_deref(), difference.line), (Some("main.tf"), Some(6)));
    assert_eq!(difference.cause.as_deref(), Some("local.script changed after the review, in main.tf:6."));
    assert!(!serde_json::to_string(&report).unwrap().contains("hunter") && report.suggested_rule.is_none());

    // A reference leaves no trace in a form.
    let other = "resource \"terraform_data\" \"other\" { input = 1 }\n";
    let report =
        assert_denied(&format!("{other}locals {{ v = terraform_data.«db|other».output }}\n{}", app("local.v")));
    assert_eq!(report.differences[0].line, Some(4));
    assert_eq!(report.differences[0].current_text, "(not shown, from terraform_data.other.output)");
}

#[test]
fn a_file_counts_by_its_content() {
    let files = "\n--- a.txt\n«one|two»\n--- b.txt\nsame\n--- c.txt\nsame\n--- outer.tpl\n${file\t(\"a.txt\")}";
    assert!(assert_allowed(&(hidden("file(\"«b|c».txt\")") + files)).blind_spots.is_empty());
    assert_denied(&(hidden("filesha256(\"${path.module}/a.txt\")") + files));
    assert_denied(&(hidden("fileexists(\"«b|d».txt\")") + files));
    // Its path goes through a function, so each file that it may be counts.
    assert_denied(&(hidden("file(lower(\"a.txt\"))") + files));
    for unnamed in [
        "file(format(\"%s.txt\", \"a\"))",
        "templatefile(\"outer.tpl\", {})",
        "templatestring(file(\"outer.tpl\"), {})",
    ] {
        assert_eq!(assert_allowed(&(hidden(unnamed) + files)).blind_spots[0].kind, "file");
    }
}

#[test]
fn only_the_provisioners_that_run_count() {
    let job =
        |settings: &str| format!("resource \"terraform_data\" \"job\" {{\n{settings}\n}}\n--- sub/run.sh\n«one|two»");
    let local = |settings: &str| job(&format!("provisioner \"local-exec\" {{\n{settings}\n}}"));
    assert_allowed(&local("when = destroy\ncommand = \"echo «a|b»\""));
    assert_allowed(&local("command = \"echo a > sub/run.sh\""));
    assert_denied(&local("command = \"true\"\non_failure = «fail|continue»"));
    assert_denied(&local("command = \"./run.sh ${self.id}\"\nworking_dir = \"sub\""));
    assert_denied(&local("command = format(\"sh %s\", \"${path.module}/sub/run.sh\")"));
    let remote = |connection: &str| {
        job(&format!("connection {{\n{connection}\n}}\nprovisioner \"remote-exec\" {{ inline = [\"true\"] }}"))
    };
    assert_allowed(&remote("host = \"127.0.0.1\"\npassword = \"«a|b»\""));
    assert_denied(&remote("host = \"127.0.0.1\"\nuser = \"«app|root»\""));
}

#[test]
fn an_unknown_output_and_an_unknown_in_a_longer_list_count() {
    assert_denied("output \"url\" { value = \"«https|http»://${local.host}\" }");
    assert_denied(&app("[\"a\", { url = \"«https|http»://${local.host}\" }]"));
    assert_eq!(edit(&app("{ known = 1, url = \"«a|b»${local.host}\" }")).differences[0].path, "input.url");
}

#[test]
fn a_waiver_covers_its_variable_and_nothing_beside_it() {
    let policy = "[[rule]]\naddress = 'variable.run'\nequivalence = 'ignore'\nreason = 'A label.'";
    let rules = Rules { own: PolicyFile::parse(policy).unwrap().rule };
    let read = |text: &str, run: &str| {
        let code = format!("{DB}variable \"run\" {{}}\n{}", app(&format!("\"{text}-${{var.run}}-${{local.host}}\"")));
        Folder::with(&code).read(&[&format!("-var=run={run}")])
    };
    let approved = read("a", "1");
    let denied = compare_under(Rules::built_in(), &approved, &read("a", "2"));
    assert_eq!(denied.differences[0].cause.as_deref(), Some("The variable run differs."));
    let waived = compare_under(&rules, &approved, &read("a", "2"));
    assert!(waived.allowed && waived.tolerated[0].address == "variable.run", "{waived}");
    assert!(!compare_under(&rules, &approved, &read("b", "2")).allowed);
}

#[test]
fn a_conversion_is_not_mistaken_for_the_value_before_it() {
    for same_as_safe in [
        "(true ? 1 : \"x\") == 1 ? \"safe\" : \"evil\"",
        "(true ? { a = 1, b = \"x\" } : {}).a == 1 ? \"safe\" : \"evil\"",
        "lookup(true ? { a = \"x\" } : {}, \"k\", 1) == 1 ? \"safe\" : \"evil\"",
        "[for v in (true ? { a = [\"safe\", \"evil\"] } : { a = toset([\"y\"]) }).a : v][0]",
        "[for x, x in { safe = \"evil\" } : x][0]",
        "{ 1 = \"safe\", 01 = \"evil\" }[1]",
        "\"a${-0}\" == \"a0\" ? \"safe\" : \"evil\"",
        "try({ a = \"safe\", b = {}.nope }.a, \"evil\")",
        "try(true ? \"safe\" : [], \"evil\")",
    ] {
        assert_denied(&hidden(&format!("«\"safe\"|{same_as_safe}»")));
    }
    assert_denied(&hidden("true ? 80 : «81|\"none\"»"));
    assert_denied(&hidden("can({ a = 1«|, b = {}.nope» }.a)"));
    assert_denied(&app("\"${local.host} «${\"0644\"}|${0644}»\""));
    assert_denied(&app("\"«/srv/ |${\"/srv/ \"}»${~local.host}\""));
    let module = format!("variable \"v\" {{ type = list(any) }}\n{}", app("jsonencode([var.host, var.v[0]])"));
    assert_denied(&with_module("v = [1, «2|\"2\"»]", &module));
}

#[test]
fn an_ignore_rule_covers_one_attribute_of_a_data_source_wherever_it_is_read() {
    let policy = "[[rule]]\naddress = 'data.terraform_remote_state.s'\npath = 'defaults.time'\nequivalence = 'ignore'\nreason = 'A clock.'";
    let rules = Rules { own: PolicyFile::parse(policy).unwrap().rule };
    let read = |time: u8, size: u8| {
        let state = r#"{"version": 4, "serial": 1, "lineage": "l", "outputs": {}, "resources": []}"#;
        let settings = format!(
            "backend = \"local\"\nconfig = {{ path = \"s.json\" }}\ndefaults = {{ time = {time}, size = {size} }}"
        );
        let uses = hidden("data.terraform_remote_state.s.defaults.time, data.terraform_remote_state.s.defaults.size");
        Folder::with(&format!(
            "{DB}data \"terraform_remote_state\" \"s\" {{\n{settings}\n}}\n{uses}--- s.json\n{state}"
        ))
        .read(&[])
    };
    let approved = read(1, 1);
    assert!(!compare_under(Rules::built_in(), &approved, &read(2, 1)).allowed);
    assert_eq!(compare_under(&rules, &approved, &read(2, 1)).tolerated[0].path, "defaults.time");
    assert!(!compare_under(&rules, &approved, &read(2, 2)).allowed);
}
