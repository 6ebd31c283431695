package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// A value starts with its number and the time it was sent.
	stampBytes = 16
	// What all producers together may have unacknowledged.
	inFlightBytes = 32 << 20
	// How far the consumer may trail. Less than retention keeps, so nothing is deleted unread.
	backlogBytes = 512 << 20
	// How many records go between two looks at the clock and the backlog when unthrottled.
	burst = 256
)

type workload struct {
	producers  int
	valueBytes int
	batchBytes int
	linger     time.Duration
	keyed      bool
	rate       float64
}

// report is what one run measured. Latencies are taken at fixed rates only.
type report struct {
	Records          uint64   `json:"records"`
	Seconds          float64  `json:"seconds"`
	AcknowledgeP99Ms *float64 `json:"acknowledge_p99_ms"`
	ConsumeP99Ms     *float64 `json:"consume_p99_ms"`
}

// load makes one run for each line of standard input, which gives its length in seconds, and
// answers with a line of JSON. The clients stay connected in between. It fails unless every
// record is acknowledged and read back exactly once.
func load(flags *flag.FlagSet) func(context.Context, target) error {
	var work workload
	flags.IntVar(&work.producers, "producers", 1, "how many clients produce")
	flags.IntVar(&work.valueBytes, "value-bytes", 1024, "the size of a value")
	flags.IntVar(&work.batchBytes, "batch-bytes", 16<<10, "the largest batch")
	flags.DurationVar(&work.linger, "linger", 5*time.Millisecond, "how long a batch waits for company")
	flags.BoolVar(&work.keyed, "keyed", false, "give each record a random key")
	flags.Float64Var(&work.rate, "rate", 0, "records per second in all, with Poisson arrivals; 0 is unthrottled")
	return func(ctx context.Context, to target) error {
		if work.valueBytes < stampBytes {
			return fmt.Errorf("-value-bytes must be at least %d", stampBytes)
		}
		// The generator shares its cores with the brokers, so it trades memory for fewer collections.
		debug.SetGCPercent(400)
		generator, err := newGenerator(ctx, to, work)
		if err != nil {
			return err
		}
		lines := bufio.NewScanner(os.Stdin)
		for lines.Scan() {
			seconds, err := strconv.ParseFloat(lines.Text(), 64)
			if err != nil {
				return err
			}
			measured, err := generator.run(ctx, time.Duration(seconds*float64(time.Second)))
			if err != nil {
				return err
			}
			if err := json.NewEncoder(os.Stdout).Encode(measured); err != nil {
				return err
			}
		}
		return lines.Err()
	}
}

type generator struct {
	workload
	producerClients []*kgo.Client
	// Records are reused, so that producing allocates nothing here.
	free   chan *kgo.Record
	sent   uint64
	ledger ledger
	origin time.Time
	pacer  *pacer
	// onOutcome is g.acknowledge, bound once because binding allocates.
	onOutcome func(*kgo.Record, error)
}

func newGenerator(ctx context.Context, to target, work workload) (*generator, error) {
	pacer, err := newPacer()
	if err != nil {
		return nil, err
	}
	slots := max(inFlightBytes/work.valueBytes, burst)
	g := &generator{workload: work, free: make(chan *kgo.Record, slots), origin: time.Now(), pacer: pacer}
	g.onOutcome = g.acknowledge
	noise := rand.NewChaCha8([32]byte{})
	for range slots {
		record := &kgo.Record{Value: make([]byte, work.valueBytes)}
		if _, err := noise.Read(record.Value); err != nil {
			return nil, err
		}
		if work.keyed {
			record.Key = make([]byte, 8)
		}
		g.free <- record
	}
	for range work.producers {
		client, err := to.client(
			kgo.ProducerBatchCompression(kgo.NoCompression()),
			kgo.ProducerBatchMaxBytes(int32(work.batchBytes)),
			kgo.ProducerLinger(work.linger),
			kgo.MaxBufferedRecords(slots+1),
			kgo.StopProducerOnDataLossDetected(),
		)
		if err != nil {
			return nil, err
		}
		g.producerClients = append(g.producerClients, client)
	}
	consumer, err := to.client(kgo.ConsumeTopics(to.topic), kgo.WithPools(new(recordPool)))
	if err != nil {
		return nil, err
	}
	go g.consume(ctx, consumer)
	return g, nil
}

func (g *generator) run(ctx context.Context, length time.Duration) (report, error) {
	ctx, cancel := context.WithTimeout(ctx, length+patience)
	defer cancel()
	start, sentBefore := time.Now(), g.sent
	produce := g.produceUnthrottled
	if g.rate > 0 {
		produce = g.produceAtRate
	}
	if err := produce(ctx, start.Add(length)); err != nil {
		return report{}, err
	}
	// No flush: it would cut the last records' linger short.
	if err := g.ledger.awaitBacklog(ctx, g.sent, 0); err != nil {
		return report{}, err
	}
	measured := report{Records: g.sent - sentBefore, Seconds: time.Since(start).Seconds()}
	measured.AcknowledgeP99Ms, measured.ConsumeP99Ms = g.ledger.takeP99s()
	return measured, nil
}

func (g *generator) produceAtRate(ctx context.Context, end time.Time) error {
	for due := time.Now(); due.Before(end); {
		if err := g.pacer.sleep(time.Until(due)); err != nil {
			return err
		}
		if err := g.send(ctx, time.Now()); err != nil {
			return err
		}
		due = due.Add(time.Duration(rand.ExpFloat64() / g.rate * float64(time.Second)))
	}
	return nil
}

func (g *generator) produceUnthrottled(ctx context.Context, end time.Time) error {
	for now := time.Now(); now.Before(end); now = time.Now() {
		if err := g.ledger.awaitBacklog(ctx, g.sent, uint64(backlogBytes/g.valueBytes)); err != nil {
			return err
		}
		for range burst {
			if err := g.send(ctx, now); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *generator) send(ctx context.Context, now time.Time) error {
	var record *kgo.Record
	select {
	case record = <-g.free:
	default:
		// A select over two channels costs more, so it is kept off the common path.
		select {
		case record = <-g.free:
		case <-ctx.Done():
			return fmt.Errorf("the brokers stopped acknowledging: %w", ctx.Err())
		}
	}
	*record = kgo.Record{Key: record.Key, Value: record.Value, Timestamp: now}
	binary.LittleEndian.PutUint64(record.Value, g.sent)
	binary.LittleEndian.PutUint64(record.Value[8:], uint64(now.Sub(g.origin)))
	if g.keyed {
		binary.LittleEndian.PutUint64(record.Key, rand.Uint64())
	}
	g.sent++
	g.producerClients[rand.IntN(len(g.producerClients))].Produce(context.Background(), record, g.onOutcome)
	return nil
}

func (g *generator) acknowledge(record *kgo.Record, err error) {
	if err != nil {
		g.ledger.fail(fmt.Errorf("producing: %w", err))
	} else {
		g.ledger.acknowledge(g.age(record))
	}
	g.free <- record
}

func (g *generator) consume(ctx context.Context, client *kgo.Client) {
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			g.ledger.fail(fmt.Errorf("consuming: %w", err))
			return
		}
		for record := range fetches.RecordsAll() {
			if len(record.Value) != g.valueBytes {
				g.ledger.fail(fmt.Errorf("read a value of %d bytes", len(record.Value)))
				return
			}
			g.ledger.read(binary.LittleEndian.Uint64(record.Value), g.age(record))
			record.Recycle()
		}
	}
}

// age is the time since a record was sent. Unthrottled, that only measures the queue.
func (g *generator) age(record *kgo.Record) time.Duration {
	if g.rate == 0 {
		return untimed
	}
	return time.Since(g.origin) - time.Duration(binary.LittleEndian.Uint64(record.Value[8:]))
}

// recordPool lets the consumer reuse the records that it decodes into.
type recordPool struct{ slices sync.Pool }

func (p *recordPool) GetRecords(count int) []kgo.Record {
	if records, ok := p.slices.Get().(*[]kgo.Record); ok && cap(*records) >= count {
		return *records
	}
	return make([]kgo.Record, count)
}

func (p *recordPool) PutRecords(records []kgo.Record) { p.slices.Put(&records) }
