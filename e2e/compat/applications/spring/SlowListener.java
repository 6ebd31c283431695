import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.kafka.annotation.KafkaListener;

/**
 * Two consumers of "orders". The first to get a record holds it until the other has been given the same one and has
 * committed it, which takes an eviction. It then tries a commit of its own, and prints "refused GENERATION MEMBER".
 */
@EnableAutoConfiguration
public final class SlowListener {
    private static final long STALE_OFFSET = 1000;

    private final AtomicBoolean isFirst = new AtomicBoolean(true);
    private final CountDownLatch takenOver = new CountDownLatch(1);

    public static void main(String[] arguments) {
        SpringApplication.run(SlowListener.class, arguments);
    }

    @KafkaListener(id = "billing", topics = "orders", concurrency = "2", properties = "max.poll.interval.ms=5000")
    public void listen(ConsumerRecord<String, String> record, Consumer<?, ?> consumer) throws InterruptedException {
        var partition = new TopicPartition(record.topic(), record.partition());
        if (!isFirst.getAndSet(false)) {
            consumer.commitSync(Map.of(partition, new OffsetAndMetadata(record.offset() + 1)));
            System.out.println("received " + record.value());
            takenOver.countDown();
            return;
        }
        var member = consumer.groupMetadata();
        takenOver.await();
        try {
            consumer.commitSync(Map.of(partition, new OffsetAndMetadata(STALE_OFFSET)));
        } catch (CommitFailedException refusal) {
            System.out.println("refused " + member.generationId() + " " + member.memberId());
        }
    }
}
