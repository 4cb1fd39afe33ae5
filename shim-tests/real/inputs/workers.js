// Buffers made in worker threads are compressed in the thread pool and freed in the main thread.
const { createHash } = require("crypto");
const { execFileSync } = require("child_process");
const { once } = require("events");
const { promisify } = require("util");
const { Worker, isMainThread, parentPort, workerData } = require("worker_threads");
const zlib = require("zlib");

async function digestOfWorker(seed) {
  const [bytes] = await once(new Worker(__filename, { workerData: seed }), "message");
  const restored = await promisify(zlib.gunzip)(await promisify(zlib.gzip)(bytes));
  return createHash("sha256").update(restored).digest("hex");
}

if (isMainThread) {
  Promise.all([1, 2, 3].map(digestOfWorker)).then((digests) => {
    console.log(digests, execFileSync("echo", ["child"], { encoding: "utf8" }));
  });
} else {
  const rows = Array.from({ length: 50000 }, (_, id) => ({ id, tag: `t${(id * workerData) % 97}` }));
  const bytes = new TextEncoder().encode(JSON.stringify(rows));
  parentPort.postMessage(bytes, [bytes.buffer]);
}
