import java.nio.ByteBuffer;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.zip.CRC32;
import java.util.zip.Deflater;

/** Uses native memory from several threads: direct buffers, zlib, and the compiler itself. */
public class Buffers {
    static long compressedChecksum(int seed) {
        Random random = new Random(seed);
        ByteBuffer input = ByteBuffer.allocateDirect(1000 * seed);
        while (input.hasRemaining()) input.put((byte) random.nextInt(8));
        ByteBuffer output = ByteBuffer.allocateDirect(input.capacity());
        Deflater deflater = new Deflater(1);
        deflater.setInput(input.flip());
        deflater.finish();
        deflater.deflate(output);
        deflater.end();
        CRC32 checksum = new CRC32();
        checksum.update(output.flip());
        return checksum.getValue();
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(IntStream.range(1, 100).parallel().mapToLong(Buffers::compressedChecksum).sum());
        System.gc();
        System.out.println(new ProcessBuilder("true").start().waitFor());
    }
}
