import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Indexes every word of a file by line. */
public class Words {
    public static void main(String[] arguments) throws IOException {
        Map<String, List<Integer>> index = new HashMap<>();
        int number = 0;
        for (String line : Files.readAllLines(Path.of(arguments[0]))) {
            number++;
            for (String word : line.split(" ")) index.computeIfAbsent(word, key -> new ArrayList<>()).add(number);
        }
        System.out.println(index.size() + " words on " + number + " lines");
    }
}
