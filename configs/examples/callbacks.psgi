# A Perl subgraph with a subscription, by Apollo's HTTP callback protocol. No worker holds a connection:
# subscriptions are stored, and whichever process has an event POSTs it to the router.
use v5.36;

use File::Basename qw(dirname);
use lib dirname(__FILE__) . '/../kits/perl/lib';

use File::Temp qw(tempdir);
use GraphQL::Subgraph;

my $subgraph;

sub restock ($args, @) {
    my $restock = { count => $args->{count}, product => { upc => $args->{upc} } };
    $subgraph->publish(restocked => $restock);
    return $restock;
}

$subgraph = GraphQL::Subgraph->new(
    sdl => <<~'SDL',
    type Query { subscriberCount: Int! }
    type Mutation { restock(upc: ID!, count: Int!): Restock! }
    type Subscription { restocked: Restock! }
    type Restock { count: Int!, product: Product! }
    type Product @key(fields: "upc", resolvable: false) { upc: ID! }
    SDL
    root => { restock => \&restock, subscriberCount => sub { return $subgraph->subscriber_count } },

    # Workers share a temporary one if the server is started with --preload-app.
    callback_directory => tempdir(CLEANUP => 1),
);

$subgraph->to_app;
