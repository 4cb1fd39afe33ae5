// `o` on its input adds objects to V8's heap, and `b` adds Buffers.
const kept = [];
function keepObjects() {
  for (let i = 0; i < 500_000; i++) kept.push({ id: i, tags: [i, i + 1], name: `order ${i}` });
}
function keepBuffers() {
  for (let i = 0; i < 500; i++) kept.push(Buffer.alloc(64 * 1024, 1));
}
console.log(String(process.pid));
process.stdin.on("data", (order) => {
  (String(order) === "o" ? keepObjects : keepBuffers)();
  console.log("done");
});
