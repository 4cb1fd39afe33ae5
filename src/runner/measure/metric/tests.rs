use super::*;

const WRK_LIGHT: &str = include_str!("outputs/wrk-light.txt");
const WRK_HEAVY: &str = include_str!("outputs/wrk-heavy.txt");
const AB: &str = include_str!("outputs/ab.txt");
const PGBENCH: &str = include_str!("outputs/pgbench.txt");
const REDIS: &str = include_str!("outputs/redis-benchmark.txt");
const REDIS_QUIET: &str = include_str!("outputs/redis-benchmark-quiet.txt");
const REDIS_CSV: &str = include_str!("outputs/redis-benchmark-csv.txt");

/// The values of one metric in the outputs of successive runs, and how it shows the last.
fn read(pattern: &str, outputs: &[&str]) -> Result<(Vec<f64>, String), String> {
    let metric: Metric = format!("name={pattern}").parse().unwrap();
    let value = |output: &&str| {
        let last = output.rsplit(['\r', '\n']).find_map(|line| metric.find(line));
        metric.values(last.ok_or("no number")?).map(|(binary, _)| binary)
    };
    let values = outputs.iter().map(value).collect::<Result<Vec<_>, _>>()?;
    let shown = metric.show(values[values.len() - 1]);
    Ok((values, shown))
}

#[track_caller]
fn assert_reads(pattern: &str, outputs: &[&str], expected: &[f64]) -> String {
    let (values, shown) =
        read(pattern, outputs).unwrap_or_else(|why| panic!("{pattern} in {outputs:?}: {why}"));
    let is_close = |(found, wanted): (&f64, &f64)| (found - wanted).abs() <= wanted.abs() * 1e-9;
    assert!(values.iter().zip(expected).all(is_close), "{pattern} in {outputs:?}: {values:?}");
    shown
}

#[test]
fn wrk_changes_its_units_between_runs() {
    for pattern in [r"99%\s+([0-9.]+)", r"99%\s+(\S+)", r"99%\s+([0-9.]+)(us|ms|s)", r"99% +(\d+)"]
    {
        assert_eq!(assert_reads(pattern, &[WRK_LIGHT, WRK_HEAVY], &[516.0, 21910.0]), "21.9 ms");
    }
    assert_reads(r"Latency +([0-9.]+)", &[WRK_HEAVY, WRK_LIGHT], &[9.48, 0.09552]);
    assert_reads(r"Req/Sec +([0-9.]+)", &[WRK_LIGHT], &[23730.0]);
    assert_reads(r"Requests/sec: +(\S+)", &[WRK_LIGHT], &[23493.15]);
    assert_eq!(assert_reads(r"Transfer/sec: +(\S+)", &[WRK_LIGHT], &[72.57]), "72.57 MB");
    assert_reads(r"(\d+) requests in", &[WRK_LIGHT], &[25843.0]);
}

#[test]
fn ab_pgbench_and_redis_benchmark() {
    let cases = [
        (AB, r"Requests per second: +([0-9.]+)", 7727.11, "7727/sec"),
        (AB, r"Time per request: +([0-9.]+) \[ms\] \(mean\)", 0.518, "518 µs"),
        (AB, r"Transfer rate: +([0-9.]+)", 24403.78, "24404 Kbytes/sec"),
        (AB, r"Time taken for tests: +(.*)", 0.259, "259 ms"),
        (AB, r"100% +(\d+)", 5.0, "5.000"),
        (PGBENCH, r"tps = ([0-9.]+)", 11210.856594, "11211"),
        (PGBENCH, r"latency average = (.*)", 0.178, "178 µs"),
        (PGBENCH, r"processed: (\d+)", 4000.0, "4000"),
        (REDIS, r"([0-9.]+) requests per second", 49261.09, "49261/second"),
        (REDIS, r"99.219% <= ([0-9.]+)", 0.991, "991 µs"),
        (REDIS_QUIET, r"SET: ([0-9.]+) requests", 46583.85, "46584/second"),
        (REDIS_QUIET, r"p50=([0-9.]+)", 0.527, "527 µs"),
        (REDIS_CSV, r#""SET","([0-9.]+)"#, 55865.92, "55866"),
    ];
    for (output, pattern, value, shown) in cases {
        assert_eq!(assert_reads(pattern, &[output], &[value]), shown);
    }
}

#[test]
fn a_unit_counts_whether_it_is_captured_or_follows() {
    let cases = [
        ("1ms", "900us", 0.9),
        ("1 ms", "900 µs", 0.9),
        ("1ms", "900μs", 0.9),
        ("1 msec", "2 Seconds", 2000.0),
        ("1 [ms]", "5 [ns]", 5e-6),
        ("1s", "2 min", 120.0),
        ("1s", "1.50h", 5400.0),
        ("1s", "1m30.5s", 90.5),
        ("1s", "0m1,250s", 1.25),
        ("1s", "1 min 30 s", 90.0),
        ("1s", "1h2m3s", 3723.0),
        ("1s", "1:02.50", 62.5),
        ("1s", "1:00:02", 3602.0),
        ("1KB", "1.5MB", 1536.0),
        ("1 KiB", "512 bytes", 0.5),
        ("1 MB/s", "60 GB/min", 1024.0),
        ("1 Mbps", "2 Gbits/sec", 2000.0),
        ("1 ns/op", "2 µs/op", 2000.0),
        ("1", "1.2k", 1200.0),
        ("1", "1.2 M", 1.2e6),
        ("1", "2Ki", 2048.0),
        ("1", "3 million", 3e6),
        ("1 req/s", "1.2k req/s", 1200.0),
        ("1ops/s", "2Mops/s", 2e6),
        ("1 ops/s", "2 ops/ms", 2000.0),
        ("1%", "2%", 2.0),
        ("1 widgets", "2 widgets", 2.0),
        ("1m", "2m", 2.0),
    ];
    for (first, second, value) in cases {
        for pattern in ["is ([0-9.]+)", "is (.*)", r"is (\d+)"] {
            assert_reads(
                pattern,
                &[&format!("is {first}"), &format!("is {second}")],
                &[1.0, value],
            );
        }
    }
    assert_reads(
        "avg=([0-9.]+)",
        &["lat (usec): avg=900", "lat (msec): avg=1.2"],
        &[900.0, 1200.0],
    );
}

#[test]
fn colour_codes_hide_neither_a_number_nor_its_unit() {
    let lines = ["is \x1b[1;32m900\x1b[0m us", "is \x1b[1;32m1.2\x1b(B\x1b[mms\x1b[0m"];
    for pattern in ["is ([0-9.]+)", "([0-9.]+)", "is (.*)", r"\x1b\[1;32m([0-9.]+)"] {
        assert_reads(pattern, &lines, &[900.0, 1200.0]);
    }
}

#[test]
fn a_unit_or_factor_that_stands_apart_is_not_dropped() {
    let cases = [
        ("([0-9.]+) ±", ["900 ± 3 us", "1.2 ± 0.1 ms"], [900.0, 1200.0]),
        (r"^([0-9.]+)", ["900 +/- 3us", "1.2+-0.1ms"], [900.0, 1200.0]),
        (r"^([0-9.]+)", ["900 ± 3%", "1200 ± 1k"], [900.0, 1200.0]),
        (r"([0-9.]+) \| (\w+)", ["900 | us", "1.2 | ms"], [900.0, 1200.0]),
        ("([0-9.]+)", ["20 hours", "2 days"], [20.0, 48.0]),
        ("([0-9.]+)", ["900 Kelem/s", "1.2 Melem/s"], [9e5, 1.2e6]),
        ("([0-9.]+)", ["900 MFLOPS", "1.2 GFLOPS"], [9e8, 1.2e9]),
        ("([0-9.]+)", ["900 keys/s", "1.2k keys/s"], [900.0, 1200.0]),
        (r"^(\d+):", ["1:05", "2:30"], [1.0, 2.0]),
    ];
    for (pattern, outputs, values) in cases {
        assert_reads(pattern, &outputs, &values);
    }
}

#[test]
fn a_piece_of_a_number_stands_for_the_whole() {
    for text in [
        "1,234,567.5",
        "1'234'567.5",
        "1_234_567.5",
        "1\u{202f}234\u{202f}567.5",
        "12,34,567.5",
        "1.2345675e+6",
    ] {
        for pattern in ["is ([0-9.]+)", "([0-9.]+) each", r"is (\S+)", r"(\d+)", r".*(\d) each"] {
            assert_reads(pattern, &[&format!("is {text} each")], &[1234567.5]);
        }
    }
    assert_reads("is ([0-9 ]+)", &["is 1 234 567 each"], &[1234567.0]);
    assert_reads("([0-9.]+)s", &["real 1m3.5s"], &[63.5]);
    assert_reads("([0-9.]+)elapsed", &["1:02.50elapsed"], &[62.5]);
}

#[test]
fn neighbours_are_no_part_of_a_number() {
    let cases = [
        (r"^(\d+),", "100,200", 100.0),
        (r"^a,(\d+)", "a,100,200", 100.0),
        (r"x=([0-9.]+)", "x=0.5,0.7", 0.5),
        (r"x=([0-9.,]+)", "x=12, y=3", 12.0),
        (r"took ([0-9.]+)", "took 12.", 12.0),
        (r"(\d+)", "total....12", 12.0),
        (r"Total: (\d+)", "Total: 1 234", 1.0),
        (r"avg (\d+)", "avg 3 min 1 max 9", 3.0),
        (r"avg=(\d+)", "avg=3 ms=1", 3.0),
        (r"is (\S+)", "is -2.5", -2.5),
    ];
    for (pattern, line, value) in cases {
        assert_eq!(assert_reads(pattern, &[line], &[value]), figure(value));
    }
    assert_reads(r"(\d+)", &["1 error", "2 errors"], &[1.0, 2.0]);
    assert_reads(r"(\d+)", &["0", "2 ms", "0"], &[0.0, 2.0, 0.0]);
}

#[test]
fn what_is_ambiguous_is_refused() {
    let refusal = |pattern, outputs: &[&str]| read(pattern, outputs).unwrap_err();
    for text in ["1,5", "0,123", "1234,567", "1.234,56", "1.234.567", "1\u{a0}234,567"] {
        for pattern in ["([0-9.]+)", r"^(\d+)", "(.*)"] {
            assert!(refusal(pattern, &[text]).contains("ambiguous"), "{pattern} in {text}");
        }
    }
    assert!(refusal("is ([0-9.]+)", &["is 1:05"]).contains("'1:05' is ambiguous"));
    let pairs = [
        ["900ms", "1.2m"],
        ["900k", "1.2 m"],
        ["900", "1ms"],
        ["1MB", "1Mb"],
        ["900M", "1.2B"],
        ["5it/s", "2s/it"],
        ["1x", "1y"],
        ["900 msgs/s", "1.2 Kmsgs/s"],
    ];
    for outputs in pairs {
        assert!(refusal("([0-9.]+)", &outputs).contains("cannot be compared"), "{outputs:?}");
    }
    for text in ["1:30", "1.2.3", "3-4", "inf", "1e999", "-"] {
        assert!(read("(.*)", &[text]).is_err(), "{text}");
    }
}

#[test]
fn the_pattern_may_hold_equals_signs_and_colons() {
    let metric: Metric = "lag:lower=a: b = (\\S+)".parse().unwrap();
    assert_eq!((&*metric.name, metric.higher_is_better), ("lag", false));
    assert_eq!(metric.values(metric.find("a: b = 1,234.5 ms").unwrap()), Ok((1234.5, 1234.5)));
}

#[test]
fn any_capture_of_any_line_is_read_without_a_panic() {
    let pieces =
        ["1", "234", ".", ",", " ", ":", "m", "s", "µ", "k", "e", "-", "/", "(", "\u{a0}", "’"];
    let mut random = fastrand::Rng::with_seed(3);
    let mut numbers = 0;
    for _ in 0..3000 {
        let line: String = (0..8).map(|_| random.choice(pieces).unwrap()).collect();
        let places: Vec<_> = (0..=line.len()).filter(|&at| line.is_char_boundary(at)).collect();
        let mut ends = [(); 4].map(|()| *random.choice(&places).unwrap());
        ends.sort();
        let reading = quantity::read(&line, ends[0]..ends[3], ends[1]..ends[2]);
        numbers += usize::from(reading.is_some_and(|reading| reading.is_ok()));
    }
    assert!(numbers > 100, "{numbers}");
}
