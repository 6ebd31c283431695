import java.util.List;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.kafka.annotation.KafkaListener;

/** Prints "received THREAD PARTITION BATCH_SIZE VALUE" for each record of "orders". */
@EnableAutoConfiguration
public final class BatchListener {
    public static void main(String[] arguments) {
        SpringApplication.run(BatchListener.class, arguments);
    }

    @KafkaListener(id = "billing", topics = "orders", concurrency = "7", batch = "true")
    public void listen(List<ConsumerRecord<String, String>> batch) {
        String thread = Thread.currentThread().getName();
        for (var record : batch) {
            System.out.println("received " + thread + " " + record.partition() + " " + batch.size() + " " + record.value());
        }
    }
}
