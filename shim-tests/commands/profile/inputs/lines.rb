# The tests find each allocation by the mark at the end of its line.
KEPT = []

def strings(count)
  count.times do
    KEPT << "x" * 20_000 # strings
  end
end

def objects
  last = nil
  300_000.times do
    last = [last] # objects
  end
  KEPT << last
end

def in_thread
  KEPT << "t" * 3_000_000 # thread
end

def in_fiber
  Fiber.yield
  KEPT << "f" * 3_000_000 # fiber
end

def größe
  KEPT << "g" * 3_000_000 # wide
end

def in_child
  KEPT << "c" * 3_000_000 # child
end

GC.disable
objects
GC.enable
100.times { strings(2) } # caller
Thread.new { in_thread }.join
fiber = Fiber.new { in_fiber }
fiber.resume
GC.compact
fiber.resume
größe
Process.wait(fork { in_child })
