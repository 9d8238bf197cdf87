import java.io.File;
import org.apache.avro.file.DataFileReader;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;

/** Prints each record of the given Avro files as JSON, knowing nothing of schedlog. */
public class PrintRecords {
    public static void main(String[] paths) throws Exception {
        for (String path : paths) {
            try (var records = new DataFileReader<GenericRecord>(new File(path), new GenericDatumReader<>())) {
                records.forEach(System.out::println);
            }
        }
    }
}
