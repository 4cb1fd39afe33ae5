# `s` on its input adds strings, which reach malloc, and `o` adds small objects, which do not.
KEPT = []

def keep_strings = 1000.times { KEPT << "x" * 20_000 }

def keep_objects
  last = nil
  600_000.times { last = [last] }
  KEPT << last
end

$stdout.sync = true
puts Process.pid
while (order = $stdin.getc)
  order == "s" ? keep_strings : keep_objects
  puts "done"
end
