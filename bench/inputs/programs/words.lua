-- Builds an index of the words in a file, with the line and column of each use.
local index, words = {}, {}
local number = 0
for line in io.lines(arg[1]) do
  number = number + 1
  for column, word in line:gmatch("()(%w+)") do
    word = word:lower()
    local uses = index[word]
    if not uses then
      uses = {}
      index[word] = uses
      words[#words + 1] = word
    end
    uses[#uses + 1] = { line = number, column = column }
  end
end

local common = {}
for _, word in ipairs(words) do
  if #index[word] >= 100 then common[#common + 1] = word end
end
table.sort(common)
for _, word in ipairs(common) do
  local uses = index[word]
  print(word, #uses, uses[#uses].line, uses[#uses].column)
end
