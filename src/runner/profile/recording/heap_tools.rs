//! What to run when the growth is in a runtime's own heap, which the profiler cannot see into.

use super::{Ending, Process, Runtime};

pub fn advice(process: &Process) -> Option<String> {
    let (pid, is_running) = (process.pid, process.ending == Ending::Running);
    let arguments = process.command.split_once(' ').map_or("", |(_, arguments)| arguments);
    Some(match process.runtime? {
        Runtime::Node => format!(
            "That is V8's own heap. To see who fills it, run `node --heap-prof {arguments}`, or start it with \
             `--heapsnapshot-signal=SIGUSR2` and send that signal; Chrome's DevTools open either file."
        ),
        Runtime::Java if is_running => format!(
            "That is the JVM's own heap. To see what fills it, run `jcmd {pid} GC.class_histogram`, or \
             `jcmd {pid} GC.heap_dump /tmp/heap.hprof`."
        ),
        Runtime::Java => "That is the JVM's own heap. To see what fills it, run it again and then \
                          `jcmd PID GC.class_histogram`."
            .into(),
    })
}
