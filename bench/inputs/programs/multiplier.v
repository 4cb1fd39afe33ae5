// A pipeline of multiply-accumulate stages, for yosys to synthesise.
module stage #(parameter TAP = 1) (input clock, input [15:0] sample, input [31:0] sum_in, output reg [31:0] sum);
  reg [15:0] weight = TAP;
  always @(posedge clock) begin
    weight <= weight + sample[TAP % 16];
    sum <= sum_in + sample * weight;
  end
endmodule

module filter (input clock, input [15:0] sample, output [31:0] result);
  wire [31:0] sums [0:3];
  assign sums[0] = 0;
  assign result = sums[3];
  genvar tap;
  for (tap = 0; tap < 3; tap = tap + 1) stage #(2 * tap + 1) each (clock, sample, sums[tap], sums[tap + 1]);
endmodule
