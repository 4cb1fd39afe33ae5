//! UCX hears of every page that goes, in both of its ways of hooking.

use crate::support::{Run, case_window, compile, mishim, source};

#[test]
#[ignore = "needs libucx0"]
fn ucx_hears_of_every_page_however_it_is_loaded() {
    let flags = ["-shared", "-fPIC", "-O2", "-Wl,--build-id"];
    let releaser = compile(&source("support/programs/direct_calls/releaser.c"), &flags);
    let (file, releaser) =
        (source("support/programs/pinned_buffers.c"), releaser.to_str().unwrap());
    let linked = [releaser, "-Wl,--no-as-needed", "-l:libucm.so.0", "-l:libucs.so.0"];
    for program in [compile(&file, &linked[..1]), compile(&file, &linked)] {
        for mode in ["bistro", "reloc"] {
            for setting in ["--boost=off", "--boost", "--background-thread=on"] {
                let mut runner = mishim(["run", setting, "--"]);
                runner.arg(&program).arg("libucs.so.0").env("UCX_MEM_MMAP_HOOK_MODE", mode);
                runner.envs([case_window()]).succeeds().prints("ok");
            }
        }
    }
}
