import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** Each task writes "NAME 1", "NAME 2", ... to "counts", and resumes from the offset that Connect stored. */
public final class CountingSource extends SourceConnector {
    @Override public String version() { return "1"; }
    @Override public ConfigDef config() { return new ConfigDef(); }
    @Override public Class<? extends Task> taskClass() { return Counter.class; }
    @Override public void start(Map<String, String> settings) {}
    @Override public void stop() {}

    @Override
    public List<Map<String, String>> taskConfigs(int count) {
        return IntStream.range(0, count).mapToObj(index -> Map.of("counter", "task-" + index)).toList();
    }

    public static final class Counter extends SourceTask {
        private String name;
        private long count;

        @Override public String version() { return "1"; }
        @Override public void stop() {}

        @Override
        public void start(Map<String, String> settings) {
            name = settings.get("counter");
            var stored = context.offsetStorageReader().offset(Map.of("counter", name));
            count = stored == null ? 0 : (Long) stored.get("count");
        }

        @Override
        public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(100);
            count++;
            return List.of(new SourceRecord(Map.of("counter", name), Map.of("count", count), "counts",
                    Schema.STRING_SCHEMA, name, Schema.STRING_SCHEMA, name + " " + count));
        }
    }
}
