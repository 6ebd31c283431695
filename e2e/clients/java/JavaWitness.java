import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * The fault run's Java client: {@code JavaWitness BROKERS TOPIC PARTITIONS}. It prints the events
 * of e2e/src/soak/event.rs, a write for each line. Its producers stop when standard input ends, and
 * its consumer goes on until it is killed. An uncaught exception ends it, and so fails the run.
 */
public final class JavaWitness {
    private static final String NAME = "java";
    private static final Duration WRITE_PAUSE = Duration.ofMillis(100);
    private static final Duration LOOK_PAUSE = Duration.ofMillis(200);
    private static final int REQUEST_TIMEOUT_MS = 2000;
    /** The key of every record, so that journals wrap and segments roll. */
    private static final String BALLAST = " ".repeat(1000);
    private static final OutputStream OUTPUT = new FileOutputStream(FileDescriptor.out);

    private final String brokers;
    private final String topic;
    private final int partitions;
    private volatile boolean isWriting = true;

    private JavaWitness(String brokers, String topic, int partitions) {
        this.brokers = brokers;
        this.topic = topic;
        this.partitions = partitions;
    }

    public static void main(String[] arguments) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> die(failure));
        var witness = new JavaWitness(arguments[0], arguments[1], Integer.parseInt(arguments[2]));
        var writers = List.of(new Thread(witness::writeIdempotently), new Thread(witness::writeTransactions));
        writers.forEach(Thread::start);
        new Thread(witness::consume).start();
        System.in.readAllBytes();
        witness.isWriting = false;
        for (Thread writer : writers) {
            writer.join();
        }
        print("finished", NAME);
    }

    /** The client retries until it has an answer, so no passing fault should reach its caller. */
    private void writeIdempotently() {
        String name = NAME + "-idempotent";
        try (var producer = producer(Map.of())) {
            for (int number = 0; isWriting; LockSupport.parkNanos(WRITE_PAUSE.toNanos())) {
                for (int partition = 0; partition < partitions; partition++) {
                    String value = name + "/" + ++number;
                    print("sent", value, name);
                    producer.send(new ProducerRecord<>(topic, partition, BALLAST, value), (place, failure) -> {
                        if (failure != null) {
                            die(failure);
                        }
                        print("acknowledged", value, place.partition(), place.offset());
                    });
                }
            }
        }
    }

    /** Starts a new client after any error, and stops only after a transaction that ended cleanly. */
    private void writeTransactions() {
        for (int life = 1; ; life++) {
            String name = NAME + "-transactional/" + life;
            var producer = producer(Map.of("transactional.id", topic + "-" + NAME));
            try {
                producer.initTransactions();
                for (int number = 1; ; number++) {
                    transact(producer, name, name + "." + number);
                    if (!isWriting) {
                        return;
                    }
                    LockSupport.parkNanos(WRITE_PAUSE.toNanos());
                }
            } catch (KafkaException | ExecutionException | InterruptedException failure) {
                System.err.println(name + " gives up: " + failure);
            } finally {
                producer.close(Duration.ZERO);
            }
        }
    }

    private void transact(KafkaProducer<String, String> producer, String name, String transaction)
            throws ExecutionException, InterruptedException {
        var random = ThreadLocalRandom.current();
        producer.beginTransaction();
        List<Future<RecordMetadata>> outcomes = new ArrayList<>();
        for (int count = random.nextInt(1, 5); outcomes.size() < count; ) {
            String value = transaction + "." + outcomes.size();
            print("sent", value, name, transaction);
            outcomes.add(producer.send(new ProducerRecord<>(topic, random.nextInt(partitions), BALLAST, value)));
        }
        for (int number = 0; number < outcomes.size(); number++) {
            RecordMetadata place = outcomes.get(number).get();
            print("acknowledged", transaction + "." + number, place.partition(), place.offset());
        }
        if (random.nextInt(4) == 0) {
            print("aborted", transaction);
            producer.abortTransaction();
        } else {
            print("committing", transaction);
            producer.commitTransaction();
            print("committed", transaction);
        }
    }

    /** Reads committed records as the only member of a group, and commits its place. */
    private void consume() {
        var settings = settings(Map.of(
                "group.id", topic + "-" + NAME,
                "isolation.level", "read_committed",
                "auto.offset.reset", "earliest",
                "enable.auto.commit", false,
                "max.poll.records", 10_000,
                "heartbeat.interval.ms", 1000,
                "session.timeout.ms", 6000,
                "default.api.timeout.ms", 2 * REQUEST_TIMEOUT_MS));
        var all = IntStream.range(0, partitions)
                .mapToObj(index -> new TopicPartition(topic, index))
                .collect(Collectors.toSet());
        // After a rebalance records come again, and committing those would lower the offset.
        long[] furthest = new long[partitions];
        Map<TopicPartition, OffsetAndMetadata> unsaved = new HashMap<>();
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            for (; ; LockSupport.parkNanos(LOOK_PAUSE.toNanos())) {
                for (var record : consumer.poll(LOOK_PAUSE)) {
                    print("consumed", NAME, record.value(), record.partition(), record.offset());
                    if (record.offset() >= furthest[record.partition()]) {
                        furthest[record.partition()] = record.offset() + 1;
                        var next = new OffsetAndMetadata(record.offset() + 1, record.leaderEpoch(), "");
                        unsaved.put(new TopicPartition(topic, record.partition()), next);
                    }
                }
                try {
                    // Looking comes first, or the next commit would cover up a lost one.
                    printGroupOffsets(consumer, all);
                    save(consumer, unsaved);
                } catch (RetriableException | CommitFailedException | RebalanceInProgressException failure) {
                    System.err.println("committing: " + failure);
                }
            }
        }
    }

    private static void printGroupOffsets(KafkaConsumer<?, ?> consumer, Set<TopicPartition> all) {
        var offsets = consumer.committed(all);
        for (TopicPartition partition : all) {
            OffsetAndMetadata found = offsets.get(partition);
            print("group-offset", NAME, partition.partition(), found == null ? -1 : found.offset());
        }
    }

    private static void save(KafkaConsumer<?, ?> consumer, Map<TopicPartition, OffsetAndMetadata> unsaved) {
        var offsets = Map.copyOf(unsaved);
        unsaved.clear();
        offsets.forEach((partition, next) -> print("saving", NAME, partition.partition(), next.offset()));
        long start = System.nanoTime();
        consumer.commitSync(offsets);
        // A slow commit may have been sent twice, and the first copy may still be on its way.
        boolean isSlow = Duration.ofNanos(System.nanoTime() - start).toMillis() >= REQUEST_TIMEOUT_MS;
        String event = isSlow ? "saved-slowly" : "saved";
        offsets.forEach((partition, next) -> print(event, NAME, partition.partition(), next.offset()));
    }

    private KafkaProducer<String, String> producer(Map<String, Object> own) {
        var settings = settings(own);
        settings.put("delivery.timeout.ms", Integer.MAX_VALUE);
        return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    }

    /** Short timeouts make the client retry during a fault, and not just sit it out. */
    private Map<String, Object> settings(Map<String, Object> own) {
        Map<String, Object> settings = new HashMap<>(own);
        settings.put("bootstrap.servers", brokers);
        settings.put("request.timeout.ms", REQUEST_TIMEOUT_MS);
        settings.put("socket.connection.setup.timeout.ms", REQUEST_TIMEOUT_MS);
        settings.put("socket.connection.setup.timeout.max.ms", REQUEST_TIMEOUT_MS);
        return settings;
    }

    private static void print(Object... words) {
        String line = Stream.of(words).map(String::valueOf).collect(Collectors.joining(" ", "", "\n"));
        try {
            OUTPUT.write(line.getBytes(StandardCharsets.UTF_8));
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    private static void die(Throwable failure) {
        failure.printStackTrace();
        Runtime.getRuntime().halt(1);
    }
}
