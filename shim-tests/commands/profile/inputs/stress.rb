# Allocates wherever Ruby's frames are hard to read, and prints results that depend on no timing.
require "digest"

Warning[:experimental] = false

def work(seed, count = 200)
  random = Random.new(seed)
  Array.new(count) { |i| "#{i}:" + "ab" * random.rand(2000) }.shuffle(random: random).sum(&:size)
end

def overflow(depth) = ("x" * 700).size + overflow(depth + 1)

def overflow_through_c = [1].each { "y" * 700 && overflow_through_c }

def after_overflow = "o" * 1_000_000

def with_generated_methods(round)
  made = Class.new { 20.times { |i| class_eval("def m#{i}(n) = 'z' * (n + #{i})", "made#{round}.rb", i) } }
  (0...20).sum { |i| made.new.send("m#{i}", 5000).size }
end

def rescuing(error)
  yield
rescue error => e
  e.class
end

PARTS = {
  threads: -> { Array.new(20) { Array.new(8) { |i| Thread.new { Thread.pass; work(i, 40) } }.map(&:value) } },
  killed: lambda do
    Array.new(30) do |i|
      thread = Thread.new { rescuing(IOError) { loop { work(i, 5); Thread.pass } } }
      thread.report_on_exception = false
      Thread.pass
      i.even? ? thread.kill : thread.raise(IOError)
      rescuing(IOError) { thread.join }
      thread.alive?
    end
  end,
  fibers: lambda do
    fibers = Array.new(300) { |i| Fiber.new { 3.times { Fiber.yield(work(i, 3)) }; 0 } }
    abandoned = Array.new(100) { |i| Enumerator.new { |out| loop { out << work(i, 2) } }.next }
    [abandoned, Array.new(4) { GC.compact; fibers.map(&:resume) }]
  end,
  collector: lambda do
    GC.auto_compact = true
    sums = Array.new(30) { |round| GC.start if round % 5 == 0; with_generated_methods(round) }
    GC.auto_compact = false
    GC.stress = 1
    sums << Thread.new { Fiber.new { work(1, 10) }.resume }.value
    GC.stress = false
    sums
  end,
  finalizers: lambda do
    finalizer = proc { "f" * 5000 }
    2000.times { ObjectSpace.define_finalizer(Object.new, finalizer) }
    GC.start
  end,
  signals: lambda do
    seen = Queue.new
    trap(:USR1) { seen << work(2, 10) }
    Array.new(20) { Process.kill(:USR1, Process.pid); seen.pop }
  end,
  overflows: lambda do
    attempts = [-> { overflow(0) }, -> { overflow_through_c }]
    attempts.map { |it| [Fiber.new { rescuing(SystemStackError, &it) }.resume, Thread.new { rescuing(SystemStackError, &it) }.value] } << after_overflow
  end,
  forks: lambda do
    busy = Thread.new { loop { work(3, 5); Thread.pass } }
    codes = Array.new(5) { |i| Process.wait2(fork { exit!(Thread.new { work(i) }.value % 100) }).last.exitstatus }
    busy.kill.join
    codes
  end,
  ractors: lambda do
    ractors = Array.new(3) { Ractor.new { Array.new(300) { (1..300).map { |i| "x" * (i * 5) }.size }.sum } }
    ractors.map { |it| it.respond_to?(:value) ? it.value : it.take }
  end
}.freeze

PARTS.each { |name, part| puts "#{name} #{Digest::MD5.hexdigest(part.call.inspect)}" }
# The interpreter ends while a thread still allocates.
Thread.new { loop { work(4, 5); Thread.pass } }
at_exit { puts work(5) }
