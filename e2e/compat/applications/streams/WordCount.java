import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Produced;

/** WordCount BROKERS STATE_FOLDER: counts the words of "sentences" into "counts", exactly once. */
public final class WordCount {
    private WordCount() {}

    public static void main(String[] arguments) {
        var settings = new Properties();
        settings.setProperty("application.id", "word-count");
        settings.setProperty("bootstrap.servers", arguments[0]);
        settings.setProperty("state.dir", arguments[1]);
        settings.setProperty("processing.guarantee", "exactly_once_v2");
        // With no cache every step of a count is written, so a reader sees any gap or repeat.
        settings.setProperty("statestore.cache.max.bytes", "0");
        settings.setProperty("session.timeout.ms", "6000");
        settings.setProperty("heartbeat.interval.ms", "1000");

        var text = Serdes.String();
        var builder = new StreamsBuilder();
        builder.stream("sentences", Consumed.with(text, text))
                .flatMapValues(sentence -> List.of(sentence.split(" ")))
                .groupBy((key, word) -> word, Grouped.with(text, text))
                .count()
                .toStream()
                .mapValues((word, count) -> word + " " + count)
                .to("counts", Produced.with(text, text));
        new KafkaStreams(builder.build(), settings).start();
    }
}
