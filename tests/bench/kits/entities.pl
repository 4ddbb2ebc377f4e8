# entities.pl BODY ROUNDS REQUESTS: for each round, the microseconds of CPU time of a request without and with the cache.
use v5.36;

use FindBin qw($Bin);
use lib "$Bin/../../../configs/kits/perl/lib";

use GraphQL::Subgraph;
use Time::HiRes qw(clock_gettime CLOCK_PROCESS_CPUTIME_ID);

my ($body, $rounds, $requests) = @ARGV;
my $products = sub ($representations, @) { return [ map { { upc => $_->{upc}, name => 'Mill', price => 49 } } @{$representations} ] };
my %options = (sdl => 'type Product @key(fields: "upc") { upc: ID!, name: String, price: Int }', entities => { Product => $products });
my @apps    = map { GraphQL::Subgraph->new(%options, @{$_})->to_app } [ document_cache_size => 0 ], [];

sub call ($app) {
    open my $input, '<', \$body or die "$!\n";
    my $answer = $app->({ 'psgi.input' => $input, CONTENT_LENGTH => length $body, CONTENT_TYPE => 'application/json' })->[2][0];
    close $input;
    return $answer =~ /Mill/x || die "$answer\n";
}

for my $app ((@apps) x $rounds) {
    my $start = clock_gettime(CLOCK_PROCESS_CPUTIME_ID);
    call($app) for 1 .. $requests;
    say 1e6 * (clock_gettime(CLOCK_PROCESS_CPUTIME_ID) - $start) / $requests;
}
