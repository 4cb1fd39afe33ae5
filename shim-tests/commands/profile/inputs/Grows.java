import java.util.ArrayList;
import java.util.List;
import java.util.zip.Deflater;

// `o` on its input adds objects to the JVM's heap, and `d` adds Deflaters, which hold blocks from malloc.
public class Grows {
    static final List<Object> KEPT = new ArrayList<>();

    static void compress() { KEPT.add(new Deflater()); }

    public static void main(String[] arguments) throws Exception {
        System.out.println(ProcessHandle.current().pid());
        for (int order; (order = System.in.read()) >= 0; ) {
            for (int i = 0; i < 200; i++) {
                if (order == 'o') KEPT.add(new long[50_000]);
                else compress();
            }
            System.out.println("done");
        }
    }
}
