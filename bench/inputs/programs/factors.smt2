; Finds two factors of a number with bit-vectors, which z3 turns into a large Boolean formula.
(declare-const p (_ BitVec 64))
(declare-const q (_ BitVec 64))
(declare-const r (_ BitVec 64))
(assert (= (bvadd (bvmul p q) (bvmul q r)) (_ bv15226050279225333 64)))
(assert (bvugt p (_ bv1 64)))
(assert (bvugt q (_ bv1 64)))
(assert (= (bvudiv r p) (_ bv0 64)))
(check-sat)
