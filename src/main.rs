use planparity::*;
fn main() {
    let a: Vec<String> = std::env::args().collect();
    let key = value::DigestKey::new(&[1; 32]);
    let r = |p: &str| plan::read(std::fs::read(p).unwrap().into(), &key).unwrap();
    let (x, y) = (r(&a[2]), r(&a[3]));
    let b = [parity::Approved::pending(&x.plan)];
    let c = parity::compare(&b, (&y).into(), &Default::default(), &key);
    let s = parity::suggest_rule(&c.differences, &b, (&y).into(), &Default::default(), &key);
    let mut rep = report::Report::new(c);
    rep.suggested_rule = s;
    match &*a[5] {
        "json" => println!("{}", serde_json::to_string(&rep).unwrap()),
        "text" => print!("{rep}"),
        _ => print!("{}", rep.markdown()),
    }
    std::process::exit(if rep.allowed { 0 } else { 2 })
}
