import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.admin.AdminClient;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Kafka 0.11's client creates a topic, aborts one transaction, commits one, and reads in a group. */
public final class OldestClient {
    private static final String TOPIC = "orders";

    private OldestClient() {}

    public static void main(String[] arguments) throws Exception {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("transactional.id", "checkout");
        settings.put("compression.type", "gzip");
        settings.put("group.id", "billing");
        settings.put("auto.offset.reset", "earliest");
        settings.put("isolation.level", "read_committed");

        try (var admin = AdminClient.create(settings)) {
            admin.createTopics(List.of(new NewTopic(TOPIC, 1, (short) 3))).all().get();
        }
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>(TOPIC, "cancelled")).get();
            producer.abortTransaction();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>(TOPIC, "paid"));
            producer.commitTransaction();
        }
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(TOPIC));
            var records = consumer.poll(1000);
            while (records.isEmpty()) {
                records = consumer.poll(1000);
            }
            records.forEach(record -> System.out.println("read " + record.value()));
            consumer.commitSync();
            System.out.println("committed " + consumer.committed(new TopicPartition(TOPIC, 0)).offset());
        }
    }
}
